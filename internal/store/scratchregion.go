package store

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// maxRefusal is far more than a store's error takes.
const maxRefusal = 64 << 10

// regionFinder puts the region from the body of a refusal, where Garage has it and the SDK drops it, in Amazon's header.
type regionFinder struct{ next aws.HTTPClient }

func (f regionFinder) Do(request *http.Request) (*http.Response, error) {
	const header = "X-Amz-Bucket-Region"
	response, err := f.next.Do(request)
	if err != nil || response.StatusCode != http.StatusBadRequest || response.Header.Get(header) != "" {
		return response, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	var refusal struct{ Code, Region string }
	if xml.Unmarshal(body, &refusal) == nil && refusal.Code == "AuthorizationHeaderMalformed" {
		response.Header.Set(header, refusal.Region)
	}
	return response, nil
}

// RegionNamedBy returns the region in which a refusal says that the bucket is, or "".
func RegionNamedBy(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.region
	}
	return ""
}
