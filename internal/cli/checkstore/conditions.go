package checkstore

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// otherETag is well formed, and is that of no object here.
const otherETag = `"0123456789abcdef0123456789abcdef"`

// condition is a header that should keep a request from being carried out. A store that lacks it
// seldom says so, so each is tried once where it must stop the request, and once where it must not.
type condition struct {
	header, request string
	// send makes the request. object exists, and free does not.
	send func(ctx context.Context, object, free string, header store.Header) error
	// risk is what can happen without the condition.
	risk, fix string
	// indispensable is true if the driver has no way around a store that refuses the condition even when it holds.
	indispensable bool
}

func (r *run) conditions() []probe {
	const renameRisk = "renameByCopy can replace a file that another client makes at that moment"
	s := r.scratch
	var probes []probe
	for _, c := range []condition{
		{
			header: "If-Match", request: "read", indispensable: true,
			risk: "a reader can get a mix of old and new bytes when another client replaces the file", fix: "do not replace a file while it is being read",
			send: func(ctx context.Context, object, _ string, h store.Header) error {
				_, err := s.Get(ctx, object, h)
				return err
			},
		},
		{
			header: "If-None-Match", request: "write",
			risk: "two clusters that share the bucket can claim one prefix", fix: "keep ${pv.name} in the class's template",
			send: func(ctx context.Context, object, _ string, h store.Header) error {
				return s.Put(ctx, object, newBytes, h)
			},
		},
		{
			header: "If-None-Match", request: "multipart", risk: renameRisk,
			send: func(ctx context.Context, object, _ string, h store.Header) error {
				upload, err := r.upload(ctx, object, newBytes)
				if err == nil {
					_, err = upload.Complete(ctx, h)
				}
				return err
			},
		},
		{
			header: "If-None-Match", request: "copy", risk: strings.Replace(renameRisk, "can replace", "of an empty file can replace", 1),
			send: func(ctx context.Context, object, _ string, h store.Header) error {
				if err := s.Put(ctx, object+"-source", newBytes); err != nil {
					return err
				}
				return s.CopyObject(ctx, object+"-source", object, h)
			},
		},
		{
			header: "X-Amz-Copy-Source-If-Match", request: "copy source", risk: "the driver looks at the source again after a copy instead",
			send: func(ctx context.Context, object, free string, h store.Header) error {
				return s.CopyObject(ctx, object, free, h)
			},
		},
		{
			header: "If-Match", request: "delete", risk: "renameByCopy can delete a file that another client writes at that moment",
			send: func(ctx context.Context, object, _ string, h store.Header) error { return s.Delete(ctx, object, h) },
		},
	} {
		name := strings.TrimPrefix(c.header, "X-Amz-Copy-Source-") + " on " + c.request
		probes = append(probes, probe{name, func(ctx context.Context) (Check, error) {
			return r.tryCondition(ctx, c, strings.ReplaceAll(name, " ", "-"))
		}})
	}
	return probes
}

func (r *run) tryCondition(ctx context.Context, c condition, object string) (Check, error) {
	free := object + "-free"
	if err := r.scratch.Put(ctx, object, oldBytes); err != nil {
		return Check{}, err
	}
	stored, err := r.scratch.Get(ctx, object)
	if err != nil {
		return Check{}, err
	}
	if stored == nil {
		return fails("a new object cannot be read", lookAtStore), nil
	}
	unmet := func() error { return c.send(ctx, object, free, header(c.header, otherETag)) }
	met := func() error { return c.send(ctx, object, free, header(c.header, stored.ETag)) }
	if c.header == "If-None-Match" {
		unmet = func() error { return c.send(ctx, object, "", header(c.header, "*")) }
		met = func() error { return c.send(ctx, free, "", header(c.header, "*")) }
	}

	switch err := unmet(); {
	case err == nil:
		return limits("it is ignored, so "+c.risk, c.fix), nil
	case !refused(err):
		return Check{}, err
	case status(err) == http.StatusPreconditionFailed:
		err := inOrder(
			func() error { return r.expect(ctx, object, oldBytes, "a refused request") },
			func() error { return r.expect(ctx, free, nil, "a refused request") },
		)
		if err != nil {
			return Check{}, err
		}
	}
	if err = met(); !refused(err) {
		return works("it is honoured"), err
	}
	check := limits(fmt.Sprintf("it is refused even when it holds (%s), so %s", r.refusal(err), c.risk), c.fix)
	// Proofs are stored without the condition only where the store says that it has none.
	if lacking := status(err) == http.StatusNotImplemented || status(err) == http.StatusMethodNotAllowed; c.indispensable || c.request == "write" && !lacking {
		check = fails(fmt.Sprintf("it is refused even when it holds (%s), and the driver cannot do without it", r.refusal(err)), lookAtStore)
	}
	return check, nil
}
