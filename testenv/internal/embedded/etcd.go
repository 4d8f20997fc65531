package embedded

import (
	"context"
	"net/url"
	"path/filepath"
	"runtime"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// maxSocketPath is the longest Unix socket path that every system accepts.
const maxSocketPath = 100

// startEtcd runs a single etcd member that keeps its files in dir.
func startEtcd(ctx context.Context, dir string) (endpoint string, stop func() error, err error) {
	// etcd asks for no credentials, so keep it in the private folder where possible.
	listen := url.URL{Scheme: "unix", Path: filepath.Join(dir, "etcd.sock")}
	if runtime.GOOS == "windows" || len(listen.Path) > maxSocketPath {
		listen = url.URL{Scheme: "http", Host: "127.0.0.1:0"}
	}
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, "data")
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{listen}, []url.URL{listen}
	cfg.ListenPeerUrls = nil
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = true
	cfg.TickMs, cfg.ElectionMs = 10, 50
	cfg.WatchProgressNotifyInterval = 5 * time.Second
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return "", nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-ctx.Done():
		etcd.Server.Stop()
		etcd.Close()
		return "", nil, ctx.Err()
	}
	if listen.Host != "" {
		listen.Host = etcd.Clients[0].Addr().String()
	}
	return listen.String(), func() error { etcd.Close(); return nil }, nil
}
