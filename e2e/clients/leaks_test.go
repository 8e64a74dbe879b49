//go:build linux

package clients

import (
	"testing"
)

// Each program takes its base URL from somewhere that yields to the environment. If
// weir set a variable that the user had not, the key would go to OpenAI or Anthropic.
func TestKeyReachesTheSameHostsWithWeirAndWithout(t *testing.T) {
	const (
		deepSeek = "https://api.deepseek.com"
		corp     = "https://llm.corp.example"
		ask      = `messages=[{"role": "user", "content": "private prompt"}]`
		chat     = "\nimport openai\nopenai.OpenAI().chat.completions.create(model='m', " + ask + ")"
		messages = "\nimport anthropic\nanthropic.Anthropic().messages.create(model='m', max_tokens=9, " + ask + ")"
	)
	for name, c := range map[string]struct {
		host, script string
		files        map[string]string
		env          []string
	}{
		"getenv with a default": {host: "api.deepseek.com", script: "import openai\n" +
			"openai.OpenAI(base_url=os.getenv('OPENAI_BASE_URL', '" + deepSeek + "')).chat.completions.create(model='m', " + ask + ")"},
		"setdefault": {host: "llm.corp.example", script: "os.environ.setdefault('ANTHROPIC_BASE_URL', '" + corp + "')" + messages},
		"another dotenv file": {
			host: "api.deepseek.com", script: "dotenv.load_dotenv('.env.local')" + chat,
			files: map[string]string{".env.local": "OPENAI_BASE_URL=" + deepSeek},
		},
		"dotenv beside the script": {
			host: "llm.corp.example", script: "dotenv.load_dotenv()" + chat,
			files: map[string]string{"a/.env": "OPENAI_BASE_URL=" + corp + "/v1"},
		},
		"an alias in code": {host: "api.deepseek.com", script: "os.environ['OPENAI_BASE_URL'] = '" + deepSeek + "'\n" +
			"import langchain_openai\nlangchain_openai.ChatOpenAI(model='m').invoke('private prompt')"},
		// The reverse: the variable is the user's, and the code goes past it.
		"a URL in code, and another in the environment": {
			host: "api.openai.com", env: []string{"OPENAI_BASE_URL=" + deepSeek},
			script: "import openai\nopenai.OpenAI(base_url='https://api.openai.com/v1').chat.completions.create(model='m', " + ask + ")",
		},
		"an exported URL": {host: "llm.corp.example", env: []string{"OPENAI_BASE_URL=" + corp + "/v1"}, script: chat},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, run := range []func(*machine, ...string) (string, string){(*machine).run, (*machine).weirRun} {
				m := newMachine(t).withKeys()
				m.env = append(m.env, c.env...)
				m.write("a/agent.py", "import dotenv, os\n"+c.script)
				for name, text := range c.files {
					m.write(name, text)
				}
				run(m, program("sdks", "python"), "a/agent.py")
				m.wantHosts(key, c.host)
				m.wantHosts("private prompt", c.host)
			}
		})
	}
}
