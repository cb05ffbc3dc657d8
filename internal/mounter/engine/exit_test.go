package engine

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestWithoutStructure(t *testing.T) {
	for said, want := range map[string]string{
		`Unknown response error: MetaRequestResult { response_status: 407, error_response_headers: Some(Headers { inner: 0x7f10 }) }`: "the answer was 407 Proxy Authentication Required",
		`Unknown response error: MetaRequestResult { response_status: 0, crt_error: Error(14342, "x") }`:                              "Unknown response error",
		"The bucket does not exist": "The bucket does not exist",
	} {
		NewWithT(t).Expect(withoutStructure(said)).To(Equal(want))
	}
}
