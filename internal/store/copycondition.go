package store

import (
	"context"
	"net/http"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ifUnchanged sends a copy that has a condition on its source. SeaweedFS holds that condition to another
// ETag than it shows for an object that was uploaded in one part, as Mountpoint's small files are. So if
// the source is unchanged after all, the copy is sent without, as to a store that ignores conditions.
func ifUnchanged[In, Out any](
	ctx context.Context, c Copier, source Object, send func(context.Context, In, ...func(*awss3.Options)) (Out, error), input In,
) (Out, error) {
	out, err := send(ctx, input, c.To.patiently)
	if statusOf(c.To.explain(err)) != http.StatusPreconditionFailed {
		return out, err
	}
	if _, look := c.current(ctx, source); look != nil {
		return out, err
	}
	return send(ctx, input, c.To.patiently, awss3.WithAPIOptions(dropSourceCondition))
}

func dropSourceCondition(stack *middleware.Stack) error {
	return stack.Build.Add(middleware.BuildMiddlewareFunc("DropSourceCondition",
		func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (middleware.BuildOutput, middleware.Metadata, error) {
			if request, ok := in.Request.(*smithyhttp.Request); ok {
				request.Header.Del("X-Amz-Copy-Source-If-Match")
			}
			return next.HandleBuild(ctx, in)
		}), middleware.After)
}
