package mounter

import (
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// countedClient counts the requests that the guard has signed for an engine.
type countedClient struct {
	store aws.HTTPClient
	count func(protocol.Usage)
}

// Do implements aws.HTTPClient.
func (c countedClient) Do(r *http.Request) (*http.Response, error) {
	operation, began := operationOf(r), time.Now()
	response, err := c.store.Do(r)
	calls, usage := protocol.Calls{Requests: 1}, protocol.Usage{}
	if err == nil {
		calls.Answers, calls.Wait = 1, time.Since(began)
	}
	switch {
	case r.Context().Err() != nil: // The engine has lost interest, which is no fault of the store's.
	case err != nil || protocol.IsError(response.StatusCode):
		calls.Errors = 1
	case response.StatusCode >= http.StatusMultipleChoices:
	case operation == protocol.Get:
		response.Body = countedBody{response.Body, c.count}
	case r.Method == http.MethodPut:
		usage.Sent = uint64(max(r.ContentLength, 0))
	}
	usage.Calls = map[protocol.Operation]protocol.Calls{operation: calls}
	c.count(usage)
	return response, err
}

func operationOf(r *http.Request) protocol.Operation {
	switch {
	case r.Method == http.MethodHead:
		return protocol.Head
	case r.Method == http.MethodDelete:
		return protocol.Delete
	case r.Method != http.MethodGet:
		return protocol.Put
	case r.URL.RawQuery != "":
		return protocol.List
	}
	return protocol.Get
}

type countedBody struct {
	io.ReadCloser
	count func(protocol.Usage)
}

func (b countedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.count(protocol.Usage{Received: uint64(max(n, 0))})
	return n, err
}
