package metrics

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	allowedTTL    = time.Minute
	deniedTTL     = 10 * time.Second
	reviewTimeout = 10 * time.Second
	cachedCallers = 128
)

// reviewer asks the API server who a caller is, and whether it may make its request. It does the
// job of controller-runtime's metrics/filters, which would link k8s.io/apiserver into every role.
type reviewer struct {
	tokens   authenticationclient.TokenReviewInterface
	access   authorizationclient.SubjectAccessReviewInterface
	verdicts *cache.LRUExpireCache
}

// request is what a verdict depends on. It holds a hash so that no token stays in memory.
type request struct {
	token      [sha256.Size]byte
	verb, path string
}

func newFilter(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	authentication, err := authenticationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client for token reviews: %w", err)
	}
	authorization, err := authorizationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client for access reviews: %w", err)
	}
	r := &reviewer{
		tokens:   authentication.TokenReviews(),
		access:   authorization.SubjectAccessReviews(),
		verdicts: cache.NewLRUExpireCache(cachedCallers),
	}
	return r.filter, nil
}

func (r *reviewer) filter(log logr.Logger, next http.Handler) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		status, err := r.verdict(req)
		switch {
		case err != nil:
			log.Error(err, "Cannot check a request for metrics")
			http.Error(w, "The API server could not check the request", http.StatusInternalServerError)
		case status == http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Unauthorized: send a valid service account token as a bearer token", status)
		case status == http.StatusForbidden:
			http.Error(w, "Forbidden: the caller needs the right to get the non-resource URL /metrics", status)
		default:
			next.ServeHTTP(w, req)
		}
	}), nil
}

// verdict returns the HTTP status that req deserves: 200, 401 or 403.
func (r *reviewer) verdict(req *http.Request) (int, error) {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return http.StatusUnauthorized, nil
	}
	key := request{token: sha256.Sum256([]byte(token)), verb: strings.ToLower(req.Method), path: req.URL.Path}
	if cached, ok := r.verdicts.Get(key); ok {
		return cached.(int), nil
	}
	ctx, cancel := context.WithTimeout(req.Context(), reviewTimeout)
	defer cancel()
	status, err := r.review(ctx, token, key)
	if err != nil {
		return 0, err
	}
	ttl := deniedTTL
	if status == http.StatusOK {
		ttl = allowedTTL
	}
	r.verdicts.Add(key, status, ttl)
	return status, nil
}

func (r *reviewer) review(ctx context.Context, token string, req request) (int, error) {
	identity, err := r.tokens.Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil {
		return 0, fmt.Errorf("reviewing the token: %w", err)
	}
	if !identity.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}
	user := identity.Status.User
	spec := authorizationv1.SubjectAccessReviewSpec{
		User:                  user.Username,
		UID:                   user.UID,
		Groups:                user.Groups,
		Extra:                 map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: req.verb, Path: req.path},
	}
	for name, values := range user.Extra {
		spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	access, err := r.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return 0, fmt.Errorf("reviewing the access of %s: %w", user.Username, err)
	}
	if !access.Status.Allowed {
		return http.StatusForbidden, nil
	}
	return http.StatusOK, nil
}
