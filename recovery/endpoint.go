package recovery

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/payonce/payonce/engine"
)

const (
	// These are the sizes of secret that Standard Webhooks allows.
	minSecret, maxSecret = 24, 64
	// maxReply is how much of a reply is read, only to keep its connection.
	maxReply = 64 << 10
)

// endpoint is a consumer at a URL. Its errors quote neither the URL, which may
// hold credentials, nor the secret, nor a reply's body.
type endpoint struct {
	url    string
	signer *webhooks.Webhook
	client *http.Client
}

func newEndpoint(address, secret string, connections int) (*endpoint, error) {
	if address == "" {
		return nil, errors.New("Config.EventSecret is set without Config.EventURL: give both or neither")
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("Config.EventURL must be an http or https URL")
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < minSecret || len(key) > maxSecret {
		return nil, fmt.Errorf("Config.EventSecret must be whsec_ and the base64 of %d to %d bytes: "+
			"make one with `echo whsec_$(openssl rand -base64 32)`", minSecret, maxSecret)
	}
	signer, err := webhooks.NewWebhookRaw(key)
	return &endpoint{url: address, signer: signer, client: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
			MaxIdleConnsPerHost: connections, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: maxReply,
		},
		// A redirect would send the event where nobody configured, or drop it as a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, err
}

func (e *endpoint) post(ctx context.Context, event engine.Event) error {
	req, err := e.signed(ctx, event)
	if err != nil {
		return err
	}
	reply, err := e.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReply) // the status is the answer
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("HTTP %d", reply.StatusCode)
	}
	return nil
}

// signed signs each try afresh, since receivers refuse an old timestamp.
func (e *endpoint) signed(ctx context.Context, event engine.Event) (*http.Request, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := e.signer.Sign(event.ID, now, body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "payonce")
	req.Header.Set(webhooks.HeaderWebhookID, event.ID)
	req.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(webhooks.HeaderWebhookSignature, signature)
	return req, nil
}
