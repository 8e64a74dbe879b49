// Package cloud finds the credentials of AWS, Google Cloud and Azure, each through its
// vendor's own library, and adds them to requests. Nothing is looked up until it is
// first needed.
package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// lookUpTimeout bounds one request for credentials.
const lookUpTimeout = 30 * time.Second

// Credentials are this process's own. They are safe for concurrent use.
type Credentials struct {
	aws    lazy[aws.Config]
	google lazy[*google.Credentials]
	azure  lazy[azcore.TokenCredential]
}

// New returns Credentials that fetch Google's and Azure's tokens through base. AWS's
// library makes its own client, since its settings may name further authorities.
func New(base http.RoundTripper) *Credentials {
	client := &http.Client{Transport: base, Timeout: lookUpTimeout}
	// The libraries keep this context for later refreshes, so it is no call's own.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, client)
	c := &Credentials{}
	c.aws.load = func() (aws.Config, error) { return config.LoadDefaultConfig(ctx) }
	c.google.load = func() (*google.Credentials, error) {
		return google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
	}
	c.azure.load = func() (azcore.TokenCredential, error) {
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: client}})
	}
	return c
}

// lazy is a value that is loaded on first use. A failure is not kept, since the user may
// log in at any time.
type lazy[T any] struct {
	load func() (T, error)

	mu     sync.Mutex
	value  T
	loaded bool
}

func (l *lazy[T]) get() (_ T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.loaded {
		l.value, err = l.load()
		l.loaded = err == nil
	}
	return l.value, err
}

// AWSRegion returns the region that the user's environment or profile names, or "".
func (c *Credentials) AWSRegion() string {
	cfg, _ := c.aws.get() // SignAWS reports the error, if it matters.
	return cfg.Region
}

// SignAWS signs req, whose body is body, for a service in a region.
func (c *Credentials) SignAWS(ctx context.Context, req *http.Request, body []byte, service, region string) error {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var credentials aws.Credentials
	cfg, err := c.aws.get()
	if err == nil {
		credentials, err = cfg.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return fmt.Errorf("finding AWS credentials: %w", err)
	}
	RemoveSignature(req.Header)
	sum := sha256.Sum256(body)
	return v4.NewSigner().SignHTTP(ctx, credentials, req, hex.EncodeToString(sum[:]), service, region, time.Now())
}

// GoogleProject returns the project that the user's environment or credentials name, or "".
func (c *Credentials) GoogleProject(hasKey bool) string {
	project := cmp.Or(os.Getenv("GOOGLE_CLOUD_PROJECT"), os.Getenv("ANTHROPIC_VERTEX_PROJECT_ID"))
	if project != "" || hasKey {
		return project
	}
	credentials, err := c.google.get()
	if err != nil {
		return "" // AuthorizeGoogle reports it.
	}
	return cmp.Or(credentials.ProjectID, gjson.GetBytes(credentials.JSON, "quota_project_id").Str)
}

// GoogleLocation returns the location that the user's environment names, or "global".
func GoogleLocation() string {
	return cmp.Or(os.Getenv("GOOGLE_CLOUD_LOCATION"), os.Getenv("CLOUD_ML_REGION"), "global")
}

// AuthorizeGoogle gives req a token from the application default credentials.
func (c *Credentials) AuthorizeGoogle(req *http.Request) error {
	var token *oauth2.Token
	credentials, err := c.google.get()
	if err == nil {
		token, err = credentials.TokenSource.Token()
	}
	if err != nil {
		return fmt.Errorf("finding Google Cloud credentials: %w", err)
	}
	token.SetAuthHeader(req)
	return nil
}

// AuthorizeAzure gives req a token from Microsoft Entra ID.
func (c *Credentials) AuthorizeAzure(ctx context.Context, req *http.Request) error {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	scope := "https://cognitiveservices.azure.com/.default"
	if host := req.URL.Hostname(); strings.HasSuffix(host, ".azure.us") || strings.HasSuffix(host, ".azure.cn") {
		scope = strings.Replace(scope, ".com", path.Ext(host), 1)
	}
	var token azcore.AccessToken
	credential, err := c.azure.get()
	if err == nil {
		token, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	}
	if err != nil {
		return fmt.Errorf("finding Azure credentials: %w", err)
	}
	req.Header.Set("Authorization", "Bearer "+token.Token)
	return nil
}
