package witness

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/anchord/anchord/log/checkpoint"
)

const plainText = "text/plain; charset=utf-8"

func (w *Witness) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /add-checkpoint", w.serveAdd)
	mux.HandleFunc("GET /{origin}/checkpoint", w.serveLatest)
	mux.HandleFunc("GET /healthz", w.serveHealth)
	mux.Handle("GET /metrics", promhttp.HandlerFor(w.registerMetrics(), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /{$}", func(rw http.ResponseWriter, _ *http.Request) {
		reply(rw, http.StatusOK, plainText, append([]byte("This is a c2sp.org/tlog-witness server. Its keys:\n\n"), vkeyLines(w.Keys())...))
	})
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Cache-Control", "no-store")
		rw.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(rw, r)
	})
}

func (w *Witness) serveAdd(rw http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, checkpoint.MaxUpdateSize))
	if err != nil {
		err = errors.Join(checkpoint.ErrMalformed, err)
	} else {
		body, err = w.add(body)
	}
	status, contentType := statusOf(err), plainText
	if err != nil {
		body = []byte(err.Error() + "\n")
	}
	if status == http.StatusConflict {
		contentType = checkpoint.SizeContentType
	}
	w.metrics.requests.WithLabelValues(strconv.Itoa(status)).Inc()
	reply(rw, status, contentType, body)
}

func statusOf(err error) int {
	_, conflict := errors.AsType[otherSize](err)
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, checkpoint.ErrOrigin):
		return http.StatusNotFound
	case errors.Is(err, checkpoint.ErrSignature):
		return http.StatusForbidden
	case errors.Is(err, checkpoint.ErrMalformed), errors.Is(err, errOldSize):
		return http.StatusBadRequest
	case conflict:
		return http.StatusConflict
	case errors.Is(err, checkpoint.ErrProof):
		return http.StatusUnprocessableEntity
	case errors.Is(err, errStopped):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func (w *Witness) serveLatest(rw http.ResponseWriter, r *http.Request) {
	w.mu.RLock()
	log := w.states[r.URL.Path]
	w.mu.RUnlock()
	rw.Header().Set("Access-Control-Allow-Origin", "*")
	if log == nil || log.latest.Load().note == nil {
		reply(rw, http.StatusNotFound, plainText, []byte("nothing was cosigned for an origin with this SHA-256\n"))
		return
	}
	reply(rw, http.StatusOK, plainText, log.latest.Load().note)
}

func (w *Witness) serveHealth(rw http.ResponseWriter, _ *http.Request) {
	if err := w.store.health(); err != nil {
		reply(rw, statusOf(err), plainText, []byte(err.Error()+"\n"))
		return
	}
	reply(rw, http.StatusOK, plainText, []byte("ok\n"))
}

func reply(rw http.ResponseWriter, status int, contentType string, body []byte) {
	rw.Header().Set("Content-Type", contentType)
	if status == http.StatusServiceUnavailable {
		rw.Header().Set("Retry-After", "10")
	}
	rw.WriteHeader(status)
	_, _ = rw.Write(body) // A client that has gone will ask again.
}
