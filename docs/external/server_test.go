package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

const namespace = "shop"

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func alice() *DatabaseUser {
	return &DatabaseUser{ObjectMeta: named("alice"), Spec: DatabaseUserSpec{AdminSecret: "admin", Database: "orders"}}
}

// fakeServer is a database server on the loopback interface. It also looks at what clients are told.
type fakeServer struct {
	url     string
	cluster client.Reader

	mu       sync.Mutex
	accounts map[string]account
	learnt   map[string]bool // each password that it has ever had
	early    error           // a client could read a password before that
}

func newFakeServer(t *testing.T, cluster client.Reader) *fakeServer {
	s := &fakeServer{cluster: cluster, accounts: map[string]account{}, learnt: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/users/{name}", s.serve)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *fakeServer) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if told, err := s.told(r.Context()); err == nil && !s.learnt[string(told["password"])] {
		s.early = errors.New("clients got a password before the server did")
	}
	var a account
	switch {
	case r.Header.Get("Authorization") != "Bearer open-sesame":
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodDelete:
		delete(s.accounts, r.PathValue("name"))
		w.WriteHeader(http.StatusNoContent)
	case json.NewDecoder(r.Body).Decode(&a) == nil:
		s.accounts[r.PathValue("name")], s.learnt[a.Password] = a, true
		w.WriteHeader(http.StatusNoContent)
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
}

func (s *fakeServer) adminSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named("admin"), StringData: map[string]string{"url": s.url, "token": "open-sesame"}}
}

// told returns what alice's clients read.
func (s *fakeServer) told(ctx context.Context) (map[string][]byte, error) {
	secret := &corev1.Secret{}
	err := s.cluster.Get(ctx, client.ObjectKeyFromObject(alice()), secret)
	return secret.Data, err
}

// letsAliceIn checks that her URL works for the database.
func (s *fakeServer) letsAliceIn(database string) func(context.Context) error {
	return func(ctx context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		told, err := s.told(ctx)
		a := s.accounts["shop.alice"]
		if want := fmt.Sprintf("postgres://shop.alice:%s@127.0.0.1/%s", a.Password, database); err == nil && (string(told["url"]) != want || a.Database != database) {
			err = errors.New("the server would refuse her URL")
		}
		return errors.Join(err, s.early)
	}
}

func (s *fakeServer) isEmpty(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.accounts) > 0 {
		return fmt.Errorf("%d users are left on the server", len(s.accounts))
	}
	return s.early
}
