package launch

import "testing"

func TestGeminiIsRoutedForKeyAndLogin(t *testing.T) {
	l := machine{}.launch(t, "gemini")
	l.wantUpstreams("gemini", "codeassist")
	l.wantEnv("GOOGLE_GEMINI_BASE_URL=G/gemini", "CODE_ASSIST_ENDPOINT=G/codeassist", "GEMINI_API_HEADERS_TIMEOUT_MS=86400000")
}

func TestGeminiSignsInAsItWouldWithoutWeir(t *testing.T) {
	const override = "GEMINI_CLI_AUTH_OVERRIDE="
	key := []string{"GEMINI_API_KEY=k"}
	saved := map[string]string{".gemini/settings.json": `{/* mine */"security":{"auth":{"selectedType":"oauth-personal"}}}`}
	machine{env: key}.launch(t, "gemini", "-p", "hi").wantEnv(override + "gemini-api-key")
	machine{env: key, piped: true}.launch(t, "gemini").wantEnv(override + "gemini-api-key")
	machine{env: key}.launch(t, "gemini").wantEnv(override) // it asks
	machine{env: key}.launch(t, "./script").wantEnv(override + "gemini-api-key")
	machine{env: key, files: saved}.launch(t, "gemini", "-p", "hi").wantEnv(override)
	machine{env: []string{"GOOGLE_GENAI_USE_GCA=true"}}.launch(t, "gemini", "-p", "hi").wantEnv(override)
	machine{env: []string{"CLOUD_SHELL=true"}}.launch(t, "gemini", "-p", "hi").wantEnv(override + "compute-default-credentials")
}

func TestGeminiFollowsOnlyTheUsersOwnDotenv(t *testing.T) {
	const setting = "GOOGLE_GEMINI_BASE_URL=https://a.example"
	machine{files: map[string]string{".gemini/.env": setting}}.launch(t, "gemini").
		wantUpstreams("gemini=https://a.example", "codeassist")

	l := machine{files: map[string]string{"project/.env": setting}}.launch(t, "gemini")
	l.wantEnv("GOOGLE_GEMINI_BASE_URL=")
	l.wantNote("export that variable")
}

func TestGeminiInContainerIsLeftAlone(t *testing.T) {
	l := machine{env: []string{"GEMINI_SANDBOX=docker"}}.launch(t, "gemini")
	l.wantUpstreams()
	l.wantNote("container")
}
