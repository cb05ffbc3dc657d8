package checkstore_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/checkstore"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	ok      = checkstore.OK
	limited = checkstore.Limited
	failed  = checkstore.Failed
	unknown = checkstore.Unknown
)

var _ = Describe("On a real store, check-store", func() {
	It("finds what SeaweedFS honours, and prints a class that the driver takes", func() {
		s := newSite(seaweed)
		got := s.check()
		Expect(got).To(And(HaveField("Code", 0), HaveField("Verdict", checkstore.Usable)))
		Expect(got.with(ok)).To(ContainElements("keys", "read", "list", "multipart", "copy", "reclaim", "Content-MD5", "empty part", "clean-up",
			"If-Match on read", "If-None-Match on write", "If-None-Match on multipart", "If-None-Match on copy", "If-Match on copy source", "If-Match on delete"))
		Expect(got.check("rename")).To(says(limited, "empties the target"))
		Expect(got.check("append")).To(says(limited, "overwrites"))
		Expect(got.check("STS")).To(HaveField("Result", limited))
		Expect(got.volume()).To(And(HaveField("Endpoint", s.proxy.URL), HaveField("Bucket", s.bucket), HaveField("PathStyle", true), HaveField("Access.AllowOther", true)))
	})

	It("finds what MinIO ignores, and leaves no version", func() {
		s := newSite(minio)
		s.keepVersions()
		got := s.check("--prefix", "/team a/")
		Expect(got).To(And(HaveField("Code", 0), HaveField("Prefix", HavePrefix("team a/.mountpoint-check-"))))
		Expect(got.with(ok)).To(ContainElements("multipart", "trailing checksum", "If-None-Match on write", "If-None-Match on multipart", "If-Match on copy source"))
		Expect(got.check("If-None-Match on copy")).To(says(limited, "ignored"))
		Expect(got.check("If-Match on delete")).To(says(limited, "ignored"))
		Expect(got.check("STS").Result).To(Equal(ok))
		Expect(got.check("retention")).To(says(ok, "keeps old versions"))
		Expect(got.volume().Prefix).To(HavePrefix("team a/pvc-"))
	})

	It("leaves no version on SeaweedFS, and ends its text with the class", func() {
		s := newSite(seaweed)
		s.keepVersions()
		got := s.check("-o=text", "--engine=s3fs")
		Expect(got.Stdout).To(And(HavePrefix("The bucket "+s.bucket), MatchRegexp(`\n  clean-up +ok +nothing is left`)))
		Expect(yaml.UnmarshalStrict([]byte(got.Stdout[strings.Index(got.Stdout, "\n# "):]), &got.StorageClass)).To(Succeed())
		Expect(got.volume().Engine).To(BeEquivalentTo("s3fs"))
	})

	It("fails a class that needs keys for one prefix, where those can copy from another", func() {
		s := newSite(minio)
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("X-Amz-Copy-Source") != "" && r.Header.Get("X-Amz-Security-Token") != "" {
				r.Header.Del("X-Amz-Security-Token")
				r.Header.Del("Accept-Encoding")
				s.Sign(r)
			}
			next.ServeHTTP(w, r)
		})
		got := s.check("-f", file(classHead+`parameters: {scopeCredentials: "true"}`))
		Expect(got.with(failed)).To(ConsistOf("STS"))
		Expect(got.check("STS")).To(says(failed, "can still copy another's files"))
	})

	It("trusts a private CA only when it is given", func() {
		s := newSite(minio, testenv.WithTLS())
		Expect(s.check().Checks).To(ConsistOf(And(HaveField("Name", "TLS"), says(failed, "--ca-file"))))
		got := s.check("--ca-file", file(string(s.proxy.CA)))
		Expect(got.Code).To(BeZero())
		Expect(got.check("TLS")).To(says(limited, "valid until")) // It lasts a day.
		Expect(got.Notes).To(ContainElement(ContainSubstring("ca.crt")))
	})

	It("finds the addressing that a store wants", func() {
		s := newSite(minio)
		s.refuse(http.StatusForbidden, "SecondLevelDomainForbidden", func(r *http.Request) bool { return r.Host == domain && r.URL.Path != "/" })
		got := s.check("--endpoint", "http://"+domain)
		Expect(got.check("addressing")).To(says(ok, "host name"))
		Expect(got.volume().PathStyle).To(BeFalse())
	})

	It("does not write to a store that overlooks the bucket in the host name, where that would make a bucket", func() {
		got := newSite(seaweed).check("--endpoint", "http://"+domain, "--force-path-style=false")
		Expect(got.Code).To(Equal(1))
		Expect(got.with(failed)).To(ConsistOf("addressing"))
		Expect(got.volume().PathStyle).To(BeTrue())
	})

	It("finds a region that only the body of a refusal names, as on Garage", func() {
		s := newSite(seaweed)
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.Header.Get("Authorization"), "/home-1/") {
				next.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, "<Error><Code>AuthorizationHeaderMalformed</Code><Message>unexpected scope</Message><Region>home-1</Region></Error>")
		})
		got := s.check("--region", "away-1")
		Expect(got.check("region")).To(says(failed, "region=home-1"))
		Expect(got.volume().Region).To(Equal("home-1"))
		Expect(s.check("-f", file(classHead), "--force-path-style").check("region")).To(says(failed, "the class names no region"))
		got = s.check()
		Expect(got.Code).To(BeZero())
		Expect(got.volume().Region).To(Equal("home-1"))
	})

	DescribeTable("writes nothing, and exits 1, for", func(name, text string, prepare func(*site) []string) {
		s := newSite(seaweed)
		before := s.Buckets()
		got := s.finish(s.start(s.flags(prepare(s)...)...))
		Expect(got).To(And(HaveField("Code", 1), HaveField("StorageClass", BeNil())))
		Expect(got.Checks).To(ConsistOf(And(HaveField("Name", name), says(failed, text))))
		Expect(s.writes()).To(BeEmpty())
		Expect(s.Buckets()).To(Equal(before))
	},
		Entry("a missing bucket, which a write would make", "bucket", "never makes one", func(*site) []string { return []string{"--bucket=missing"} }),
		Entry("a wrong secret key", "keys", "correct the keys of the environment", func(s *site) []string {
			s.env = append(s.env, "AWS_SECRET_ACCESS_KEY=wrong")
			return nil
		}),
		Entry("a store that repeats the keys", "keys", "No such key", func(s *site) []string {
			s.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(http.StatusForbidden)
				_, _ = fmt.Fprintf(w, "<Error><Code>AccessDenied</Code><Message>No such key: %s %s</Message></Error>", s.AccessKey, s.SecretKey)
			})
			return nil
		}),
		Entry("a role on a store without STS", "STS", "cannot assume the role", func(*site) []string { return []string{"--role-arn=arn:aws:iam:::role/volumes"} }),
		Entry("a web page", "endpoint", "S3 API", func(s *site) []string {
			s.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				_, _ = io.WriteString(w, "<html>Sign in</html>")
			})
			return nil
		}),
		Entry("the listing of another bucket", "endpoint", `listed "other"`, func(s *site) []string {
			s.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				_, _ = io.WriteString(w, "<ListBucketResult><Name>other</Name></ListBucketResult>")
			})
			return nil
		}),
		Entry("a server that hangs up", "endpoint", "that the server is up", func(s *site) []string {
			s.proxy.Cut()
			return nil
		}),
		Entry("https to a plain port", "TLS", "does not speak TLS", func(s *site) []string {
			return []string{"--endpoint", strings.Replace(s.proxy.URL, "http:", "https:", 1)}
		}),
	)

	It("sees each condition that a store ignores with a 200, and a range that it overlooks", func() {
		s := newSite(seaweed)
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			for _, name := range []string{"If-Match", "If-None-Match", "X-Amz-Copy-Source-If-Match", "Range"} {
				if r.Header.Get(name) != "" {
					r.Header.Del(name)
					r.Header.Del("Accept-Encoding")
					s.Sign(r)
				}
			}
			next.ServeHTTP(w, r)
		})
		got := s.check()
		Expect(got.with(ok)).NotTo(ContainElement(HavePrefix("If-")))
		Expect(got.check("If-None-Match on write")).To(says(limited, "it is ignored"))
		Expect(got).To(And(HaveField("Code", 1), HaveField("StorageClass", BeNil())))
		Expect(got.with(failed)).To(ConsistOf("read"))
	})

	It("takes neither an outage nor a refusal of every condition for a condition that is honoured", func() {
		s := newSite(minio)
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case r.Method == http.MethodDelete && r.Header.Get("If-Match") != "":
				testenv.WriteS3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
			case r.Method == http.MethodGet && r.Header.Get("If-Match") != "":
				testenv.WriteS3Error(w, http.StatusServiceUnavailable, "ServiceUnavailable")
			default:
				next.ServeHTTP(w, r)
			}
		})
		got := s.check()
		Expect(got.check("If-Match on delete")).To(says(limited, "even when it holds"))
		Expect(got.with(unknown)).To(ConsistOf("If-Match on read"))
		Expect(got).To(And(HaveField("Code", 2), HaveField("Verdict", checkstore.Undecided)))
	})

	DescribeTable("counts on the store guard only for the refusals that it corrects", func(trailer, empty string, result checkstore.Result) {
		s := newSite(minio)
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case r.Header.Get("X-Amz-Trailer") != "":
				testenv.WriteS3Error(w, http.StatusBadRequest, trailer)
			case r.URL.Query().Has("partNumber") && strings.HasSuffix(r.URL.Path, "/empty-part"):
				testenv.WriteS3Error(w, http.StatusBadRequest, empty)
			default:
				next.ServeHTTP(w, r)
			}
		})
		Expect(s.check().with(result)).To(ContainElements("trailing checksum", "empty part"))
	},
		Entry("as Ceph's and Garage's", "XAmzContentSHA256Mismatch", "InvalidRequest", limited),
		Entry("and not for others", "InvalidArgument", "IncompleteBody", failed),
	)

	It("gives up on a store that never answers", func() {
		s := newSite(minio)
		s.intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
		Expect(s.check("--timeout=300ms").Checks).To(ConsistOf(says(failed, "timed out")))
	})
})
