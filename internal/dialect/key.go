package dialect

// The places where a request may carry its credential.
var (
	// KeyHeaders are in canonical form.
	KeyHeaders = [...]string{
		"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key", "X-Subscription-Token", "Private-Token",
	}
	// KeyParameters are names in a URL's query.
	KeyParameters = [...]string{"key", "api_key", "apikey", "access_token"}
)
