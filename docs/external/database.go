package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// database is the client of a server's administration API. Yours would come from its SDK.
type database struct {
	http  *http.Client
	url   *url.URL
	token string
}

type account struct {
	Database string `json:"database"`
	Password string `json:"password"`
}

func newDatabase(httpClient *http.Client, address, token string) (database, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" {
		return database{}, errors.New(`the admin Secret has no URL under "url"`) // the parser's error would quote it
	}
	return database{httpClient, u, strings.TrimSpace(token)}, nil
}

// putUser creates the user or changes it, so it can be repeated.
func (d database) putUser(ctx context.Context, name string, a account) error {
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return d.send(ctx, http.MethodPut, name, body)
}

// deleteUser succeeds if there is no such user.
func (d database) deleteUser(ctx context.Context, name string) error {
	return d.send(ctx, http.MethodDelete, name, nil)
}

func (d database) send(ctx context.Context, method, name string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, d.url.JoinPath("users", name).String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+d.token)
	reply, err := d.http.Do(req)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusNoContent {
		err = fmt.Errorf("%s user %s: %s", method, name, reply.Status)
	}
	return errors.Join(err, reply.Body.Close())
}
