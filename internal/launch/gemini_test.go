package launch

import "testing"

func TestGeminiFollowsOnlyTheUsersOwnDotenv(t *testing.T) {
	const setting = "GOOGLE_GEMINI_BASE_URL=http://a.example"
	own := machine{files: map[string]string{".gemini/.env": setting + "\nCODE_ASSIST_ENDPOINT=https://b.example"}}.launch(t, "gemini")
	own.wantUpstreams("gemini=http://a.example", "codeassist=https://b.example")
	own.wantEnv("GOOGLE_GEMINI_BASE_URL=G/gemini", "CODE_ASSIST_ENDPOINT=", "GEMINI_API_HEADERS_TIMEOUT_MS=86400000")

	l := machine{files: map[string]string{"project/.env": setting}}.launch(t, "gemini")
	l.wantEnv("GOOGLE_GEMINI_BASE_URL=")
	l.wantNote("export that variable")
}

func TestGeminiInContainerIsLeftAlone(t *testing.T) {
	machine{env: []string{"GEMINI_SANDBOX=docker"}}.launch(t, "gemini").wantLeftAlone("container")
}
