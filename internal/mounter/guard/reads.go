package guard

import (
	"bytes"
	"net/http"
)

var (
	lineEnd = []byte("\r\n")
	headEnd = []byte("\r\n\r\n")
)

// passRead sends the next request on unparsed if it only reads, as most do, and there is nothing to decide about it.
// Parsing a head and writing it again is much of what the guard costs a small file.
func (c *engineConn) passRead() (taken bool, err error) {
	s := c.store
	if s == nil || s.forwarder != nil || c.config.Size != nil || c.renamer != nil {
		return false, nil
	}
	if _, err := c.in.Peek(1); err != nil {
		return false, err
	}
	arrived, _ := c.in.Peek(c.in.Buffered())
	head, ok := plainRead(c.scratch[:0], arrived, s.host)
	if c.scratch = head; !ok {
		return false, nil
	}
	_, _ = c.in.Discard(len(arrived))
	s.upload.Store(nil)
	s.mend.Store(new(mender))
	s.unanswered.Store(true)
	_, err = s.Write(head)
	return true, err
}

// plainRead appends what the store is to get of a request. It is false unless that is one whole GET or HEAD for
// the host, without a body.
func plainRead(head, request []byte, host string) ([]byte, bool) {
	line, headers, _ := bytes.Cut(request, lineEnd)
	method, target, _ := bytes.Cut(line, []byte(" "))
	if absolute, found := bytes.CutPrefix(target, []byte("http://"+host)); found {
		target = bytes.TrimPrefix(absolute, []byte(":80"))
	}
	if string(method) != http.MethodGet && string(method) != http.MethodHead || !bytes.HasPrefix(target, []byte("/")) ||
		bytes.Index(request, headEnd) != len(request)-len(headEnd) {
		return head, false
	}
	head = append(append(append(append(head, method...), ' '), target...), lineEnd...)
	named := false
	for line := range bytes.Lines(headers) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		is := func(other string) bool { return len(name) == len(other) && bytes.EqualFold(name, []byte(other)) }
		switch value = bytes.TrimSpace(value); {
		case is(proxyAuthorization), is("Proxy-Connection"):
			continue
		case is("Transfer-Encoding"), is("Content-Length") && string(value) != "0", is("Host") && string(value) != host:
			return head, false
		case is("Host"):
			named = true
		}
		head = append(head, line...)
	}
	return head, named
}
