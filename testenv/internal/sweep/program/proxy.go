package program

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// startProxy forwards requests through the transport of cfg. That is an
// administrator's, so the proxy asks for the token in the kubeconfig.
func startProxy(cfg *rest.Config, onRequest func()) (_ clientcmdapi.Config, stop func(), _ error) {
	target, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return clientcmdapi.Config{}, nil, err
	}
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return clientcmdapi.Config{}, nil, err
	}
	silent := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Accept-Encoding") // The transport must be able to read the replies.
		},
		Transport: transport, FlushInterval: -1, ErrorLog: silent,
		// A lost reply is a broken connection, not a 502.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	token := rand.Text()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "use the token in the kubeconfig", http.StatusUnauthorized)
			return
		}
		onRequest()
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, silent
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	server.StartTLS()

	const name = "sweep"
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server.URL, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, func() { server.CloseClientConnections(); server.Close() }, nil
}
