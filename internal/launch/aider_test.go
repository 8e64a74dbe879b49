package launch

import "testing"

func TestAiderOwnBaseURLNamesTheUpstream(t *testing.T) {
	w := machine{files: map[string]string{".aider.conf.yml": "openai-api-base: https://file.example/v1"}}
	w.launch(t, "aider").wantUpstreams("openai=https://file.example/v1")

	l := w.launch(t, "aider", "--openai-api-base", "https://flag.example/v1", "--yes")
	l.wantUpstreams("openai=https://flag.example/v1")
	l.wantArgs("aider --yes")
	l.wantEnv("AIDER_OPENAI_API_BASE=G/openai/v1")
}
