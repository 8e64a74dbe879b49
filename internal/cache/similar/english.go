package similar

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Courtesies are dropped only at the ends of a question, and only where the words
// beside them show that they are no more than that: "Please in French?" keeps its
// first word.
const (
	questionWords = `what|who|when|where|which|why|how`
	// requests are the verbs after which "can you" is not asking about ability.
	requests = `tell|explain|describe|list|give|show|summari[sz]e|define|name|convert|calculate|compare`
	commands = requests + `|write|translate|find|fix|help|make|create|suggest`
)

var (
	openings = sync.OnceValue(func() []*regexp.Regexp {
		return []*regexp.Regexp{
			regexp.MustCompile(`(?is)^(?:hi|hello|hey|please)[,!] +((?:` + questionWords + `|` + commands + `|please|can|could|would)\b.*)`),
			regexp.MustCompile(`(?is)^(?:please +)?(?:can|could|would) you +(?:please +)?((?:` + requests + `) .*)`),
			regexp.MustCompile(`(?is)^(?:please|kindly) +((?:` + commands + `):? .*)`),
			regexp.MustCompile(`(?is)^tell me,? +((?:` + questionWords + `)\b.*)`),
		}
	})
	closing = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(?:, +please[.?!]?|([.?]) +(?:thanks|thank you)[.!]?)$`)
	})
	opener = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(?:` + questionWords + `|` + commands + `|is|are|do|does)(?:['’]s|:)?$`)
	})
)

func trimOpening(text string) string {
	for _, opening := range openings() {
		if m := opening.FindStringSubmatch(text); m != nil {
			text = m[1]
		}
	}
	return text
}

func trimClosing(text string) string { return closing().ReplaceAllString(text, "$1") }

// isEnglishOpener reports whether word starts a question or a request, whatever
// mark ends it. "WHO" is a name.
func isEnglishOpener(word string) bool {
	return opener().MatchString(word) && word[1:] == strings.ToLower(word[1:])
}

// isAboutWording reports whether word may make the words around it the subject.
func isAboutWording(word string) bool {
	return slices.Contains([]string{
		"translate", "say", "spell", "repeat", "echo", "print", "reverse", "count", "correct", "proofread", "rewrite",
		"mean", "means", "word", "words", "letters", "characters", "sentence", "phrase", "string", "grammar", "grammatical",
	}, word)
}

// expand writes a contraction out. A negation stays one.
func expand(word string) []string {
	stem, suffix, _ := strings.Cut(strings.ReplaceAll(word, "’", "'"), "'")
	switch {
	case suffix == "s" && slices.Contains(strings.Split(questionWords, "|"), stem):
		return []string{stem, "is"}
	case suffix == "t" && slices.Contains([]string{"isn", "aren", "wasn", "don", "doesn", "didn", "shouldn"}, stem):
		return []string{strings.TrimSuffix(stem, "n"), "not"}
	}
	return []string{word}
}
