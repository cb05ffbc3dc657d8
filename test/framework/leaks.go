package framework

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// tokenStart is how every service account token begins: {"alg":"RS256", in base64.
const tokenStart = "eyJhbGciOiJSUzI1NiIs"

// RegisterSecret adds a value to those that must never leak. Service account tokens are known already.
func (f *Framework) RegisterSecret(value string) {
	GinkgoHelper()
	value = strings.TrimSpace(value)
	Expect(len(value)).To(BeNumerically(">=", 8), "a shorter secret than this would turn up by chance")
	f.recorder.addSecret(value)
}

// ExpectNoSecretLeaked fails if a registered secret or a service account token has been in a
// process's arguments, a kubelet's log, the log of a pod that is not a spec's own, an event, or an
// object other than a Secret that a service account wrote. It runs at the end of every suite.
func (f *Framework) ExpectNoSecretLeaked() {
	GinkgoHelper()
	Expect(f.recorder.scan()).To(BeEmpty(), "secrets have leaked")
}

func (r *recorder) scan() []string {
	// The audit log has the events, and the objects as they were written.
	audit, _ := filepath.Glob(filepath.Join(r.state, "log", "audit*.log"))
	kubelets, _ := filepath.Glob(filepath.Join(r.state, "log", "*-kubelet.log"))
	pods := slices.DeleteFunc(r.podLogs("*"), func(file string) bool {
		return strings.HasPrefix(filepath.Base(filepath.Dir(file)), specNamespacePrefix)
	})

	r.mutex.Lock()
	defer r.mutex.Unlock()
	leaks := slices.Clone(r.leaks)
	for _, file := range slices.Concat(audit, kubelets, pods) {
		text, err := os.ReadFile(file)
		if err != nil {
			leaks = append(leaks, err.Error())
		}
		leaks = append(leaks, r.findSecrets(file, text)...)
	}
	for arguments := range r.arguments {
		leaks = append(leaks, r.findSecrets("a process's arguments", []byte(arguments))...)
	}
	slices.Sort(leaks)
	return slices.Compact(leaks)
}

// findSecrets describes the first place of each secret in text, plain or in base64.
func (r *recorder) findSecrets(where string, text []byte) []string {
	const context = 200
	var leaks []string
	for _, secret := range append([]string{tokenStart}, r.secrets...) {
		for _, form := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret))} {
			if i := bytes.Index(text, []byte(form)); i >= 0 {
				leaks = append(leaks, fmt.Sprintf("%s: %s", where, text[max(0, i-context):i+len(form)]))
			}
		}
	}
	return leaks
}
