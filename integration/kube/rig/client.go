//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// client speaks JSON to one of the rig's servers.
type client struct {
	base  string
	token string
	http  *http.Client
}

// versioned is the part of an API object or list that says how recent it is.
type versioned struct {
	Metadata struct{ ResourceVersion string }
}

// open sends a request and returns the body of a successful response.
func (c client) open(ctx context.Context, method, path string, body object) (io.ReadCloser, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= 300 {
		defer resp.Body.Close()
		detail, _ := io.ReadAll(io.LimitReader(resp.Body, 1000))
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, detail)
	}
	return resp.Body, nil
}

// do sends a request and decodes the response into out, unless out is nil.
func (c client) do(ctx context.Context, method, path string, body object, out any) error {
	resp, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer resp.Close()
	if out != nil {
		return json.NewDecoder(resp).Decode(out)
	}
	_, err = io.Copy(io.Discard, resp)
	return err
}

func (c client) get(ctx context.Context, path string, out any) error {
	return c.do(ctx, http.MethodGet, path, nil, out)
}

// create validates strictly, so that a misspelt field fails instead of being dropped.
func (c client) create(ctx context.Context, objects []object) error {
	return inParallel(objects, func(o object) error {
		return c.do(ctx, http.MethodPost, o.collection()+"?fieldValidation=Strict", o, nil)
	})
}

func (c client) remove(ctx context.Context, objects []object) error {
	return inParallel(objects, func(o object) error {
		return c.do(ctx, http.MethodDelete, o.path()+"?gracePeriodSeconds=0", nil, nil)
	})
}

// inParallel calls fn on every object and stops at the first error.
func inParallel(objects []object, fn func(object) error) error {
	var (
		wg     sync.WaitGroup
		next   atomic.Int64
		failed atomic.Pointer[error]
	)
	for range 32 {
		wg.Go(func() {
			for failed.Load() == nil {
				i := int(next.Add(1)) - 1
				if i >= len(objects) {
					return
				}
				if err := fn(objects[i]); err != nil {
					failed.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	wg.Wait()
	if err := failed.Load(); err != nil {
		return *err
	}
	return nil
}
