package guard

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("A request that passes unparsed", func(request, passed string) {
	lines := strings.NewReplacer("|", "\r\n")
	head, ok := plainRead(nil, []byte(lines.Replace(request)), "store")
	Expect(ok).To(Equal(passed != ""))
	if ok {
		Expect(string(head)).To(Equal(lines.Replace(passed)))
	}
},
	Entry("can come through a tunnel", "HEAD /a%20b HTTP/1.1|Host: store|B: 1|a: 2||", "HEAD /a%20b HTTP/1.1|Host: store|B: 1|a: 2||"),
	Entry("loses what is meant for a proxy",
		"GET http://store:80/?x=http://y HTTP/1.1|host: store|proxy-authorization: secret|Proxy-Connection: a|Content-Length: 0||",
		"GET /?x=http://y HTTP/1.1|host: store|Content-Length: 0||"),
	Entry("does not write", "PUT /a?renameObject HTTP/1.1|Host: store||", ""),
	Entry("is not for a host with a longer name", "GET http://store.other/a HTTP/1.1|Host: store||", ""),
	Entry("is not for another port", "GET http://store:8080/a HTTP/1.1|Host: store||", ""),
	Entry("does not name another host", "GET /a HTTP/1.1|Host: other||", ""),
	Entry("names its host", "GET /a HTTP/1.1|A: 1||", ""),
	Entry("has arrived whole", "GET /a HTTP/1.1|Host: store|", ""),
	Entry("has nothing behind it", "GET /a HTTP/1.1|Host: store||PUT /a?renameObject HTTP/1.1|Host: store||", ""),
	Entry("has no body of a length", "GET /a HTTP/1.1|Host: store|Content-Length: 5||", ""),
	Entry("has no body in chunks", "GET /a HTTP/1.1|Host: store|Transfer-Encoding: chunked||", ""),
)
