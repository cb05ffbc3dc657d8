package mounter

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// keepFormerPrefix leaves a volume with the files that it has, if an earlier release read its prefix in another way.
func (s *session) keepFormerPrefix(ctx context.Context) error {
	v := s.volume
	if v.FormerPrefix == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	empty, err := s.openBucket(ctx).Probe(ctx, v.FormerPrefix)
	failure, refused := errors.AsType[*store.Error](err)
	// Keys that are wrong now may be right when the engine starts, so their refusal proves nothing.
	if refused && !failure.Refusal.OfKeys() && (failure.Status == http.StatusBadRequest || failure.Status == http.StatusForbidden) {
		return nil // No engine has ever started on a prefix that it may not list.
	}
	if err != nil {
		return (&probe{session: s, err: err}).explain("")
	}
	if empty {
		return nil
	}
	meant := v.Prefix
	if err := v.UseFormerPrefix(); err != nil {
		return err
	}
	s.reporter.notify(protocol.Notice{Kind: protocol.FormerPrefix, Message: fmt.Sprintf(
		"the bucket has objects under the whole text of prefix %.200q, so the volume shows those and not %.200q; move them there, or keep them by giving %.300q as bucketName and no prefix",
		v.Prefix, meant, volume.LiteralURI(v.Bucket, v.Prefix))})
	return nil
}
