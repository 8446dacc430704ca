// Package httpserve runs an HTTP server with bounds on connections, headers and time.
package httpserve

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 10_000
	// maxHeaderBytes leaves room for a lookup of 1,024 keys in the URL.
	maxHeaderBytes = 96 << 10
	shutdownGrace  = 15 * time.Second
)

// A Listener is a bound address.
type Listener struct {
	// URL reaches it from this machine.
	URL string

	listener net.Listener
	tls      *tls.Config
}

// Listen binds an address, for TLS if a certificate and key file are given.
func Listen(address, certFile, keyFile string) (*Listener, error) {
	l := new(Listener)
	if certFile != "" {
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, err
		}
		l.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l.listener, l.URL = netutil.LimitListener(listener, maxConnections), URL(listener.Addr().String(), l.tls != nil)
	return l, nil
}

// URL returns how this machine reaches a server at a listen address.
func URL(address string, secure bool) string {
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	if secure {
		return "https://" + address
	}
	return "http://" + address
}

// Serve answers requests until ctx ends, and then lets those in flight finish.
func (l *Listener) Serve(ctx context.Context, handler http.Handler, logger *slog.Logger) error {
	server := &http.Server{
		Handler: handler, TLSConfig: l.tls, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l.listener, "", "")
		} else {
			failed <- server.Serve(l.listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		logger.Warn("closing connections whose requests did not finish", "after", shutdownGrace)
		return server.Close()
	}
	return nil
}

// Close frees the address, if Serve has not.
func (l *Listener) Close() error {
	if err := l.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
