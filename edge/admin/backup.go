package admin

import (
	"net/http"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
)

// backup streams the store as a tar archive, for as long as the reader keeps up.
func (s *Server) backup(c *call) error {
	return s.ops.Backup(c.ctx, func(backup *store.Backup) error {
		c.w.Header().Set("Content-Type", "application/x-tar")
		if err := backup.WriteTar(patientWriter{c.w}); err != nil {
			s.log.Warn("admin: backup failed", "cause", err)
			panic(http.ErrAbortHandler) // The only way left to say that it is not whole.
		}
		return nil
	})
}

// patientWriter limits the time of each write instead of the whole response's.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}
