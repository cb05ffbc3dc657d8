package framework

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Metrics returns what the pods of the operator, the controller and the node plugin serve at
// /metrics, one after the other.
func (f *Framework) Metrics() (string, error) {
	var all string
	for _, component := range []names.Component{names.ComponentOperator, names.ComponentController, names.ComponentNode} {
		pods, err := f.ComponentPods(component)
		if err != nil {
			return "", err
		}
		for _, pod := range pods {
			text, err := f.scrape(&pod)
			if err != nil {
				return "", fmt.Errorf("the metrics of pod %s: %w", pod.Name, err)
			}
			all += text
		}
	}
	return all, nil
}

func (f *Framework) scrape(pod *corev1.Pod) (string, error) {
	if pod.Status.PodIP == "" {
		return "", fmt.Errorf("it has no address in phase %s", pod.Status.Phase)
	}
	address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(names.MetricsPort))
	request, err := http.NewRequest(http.MethodGet, "https://"+address+"/metrics", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+f.Config.BearerToken)
	// Each role signs its own certificate.
	scraper := http.Client{Timeout: Timeout / 4, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := scraper.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, text)
	}
	return string(text), err
}
