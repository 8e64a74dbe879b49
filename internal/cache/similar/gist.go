package similar

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/internal/cache"
)

// gist is a question without what cannot change its meaning: spacing, the capital
// and the mark at its ends, and English courtesies and contractions.
type gist struct {
	words []string
	// all is every word that was written, in lower case and without marks.
	all []string
	// ending is the final mark, where only that tells asking from telling.
	ending rune
	// cased says that the writer uses capitals, so that their absence means something.
	cased bool
}

func readGist(question string) (g gist, ok bool) {
	text := strings.TrimSpace(question)
	if text == "" || len(text) > MaxQuestion || !utf8.ValidString(text) {
		return gist{}, false
	}
	for word := range strings.FieldsSeq(text) {
		g.all = append(g.all, expand(bare(word))...)
	}
	g.cased = text != strings.ToLower(text)

	text = trimOpening(text)
	if strings.ContainsAny(text, quoting) || strings.Contains(text, " '") || slices.ContainsFunc(g.all, isAboutWording) {
		// Any byte of the rest may be the very thing that is asked about.
		first, rest, _ := strings.Cut(text, " ")
		if isEnglishOpener(first) {
			first = strings.ToLower(first)
		}
		g.words = []string{first, rest}
		g.cased = true
		return g, true
	}

	text, g.ending = cutEnding(trimClosing(text))
	for i, word := range strings.Fields(strings.TrimPrefix(text, "¿")) {
		if i == 0 && (isEnglishOpener(word) || fold(word) != word) {
			word = strings.ToLower(word)
		}
		g.words = append(g.words, expand(word)...)
	}
	if len(g.words) > 0 && isEnglishOpener(g.words[0]) {
		g.ending = 0
	}
	return g, len(g.words) > 0
}

// quoting holds the characters that set off a quotation, a passage or code.
const quoting = "\"`:\n\t{<“”„«‘「『："

func (g gist) key(scope cache.Key) cache.Key {
	parts := []string{"similar"}
	for _, word := range g.words {
		parts = append(parts, fold(word))
	}
	return scope.With(parts...)
}

// nearness compares two gists that have one key. It is zero if they may differ
// in meaning, and else the share of their words that they have in common.
func (g gist) nearness(other gist) float64 {
	// "Polish" is not "polish", unless one writer never uses capitals.
	if g.cased && other.cased && !slices.Equal(g.words, other.words) ||
		g.ending != 0 && other.ending != 0 && g.ending != other.ending {
		return 0
	}
	unused, shared := make(map[string]int), 0
	for _, word := range g.all {
		unused[word]++
	}
	for _, word := range other.all {
		if unused[word]--; unused[word] >= 0 {
			shared++
		}
	}
	return 2 * float64(shared) / float64(len(g.all)+len(other.all))
}

// fold lowers the capital of a word like "France". It leaves "US", "Mb", "mW"
// and "Array.from" alone.
func fold(word string) string {
	first, size := utf8.DecodeRuneInString(word)
	rest := strings.TrimRight(word[size:], ",.?")
	plain := !strings.ContainsFunc(rest, func(r rune) bool { return !unicode.IsLower(r) && !unicode.IsMark(r) })
	if word == "I" || plain && utf8.RuneCountInString(rest) > 1 {
		return string(unicode.ToLower(first)) + word[size:]
	}
	return word
}

// bare returns a word in lower case, without the marks around it.
func bare(word string) string { return strings.ToLower(strings.TrimFunc(word, unicode.IsPunct)) }

// cutEnding takes off the mark that ends a sentence. It leaves those of "5!",
// "git add ." and "cd ..".
func cutEnding(text string) (rest string, ending rune) {
	mark, size := utf8.DecodeLastRuneInString(text)
	rest = text[:len(text)-size]
	if strings.ContainsRune("?？؟", mark) {
		rest, ending = strings.TrimRightFunc(rest, unicode.IsSpace), '?'
	} else if strings.ContainsRune(".。।", mark) {
		ending = '.'
	}
	if last, _ := utf8.DecodeLastRuneInString(rest); ending == 0 || !unicode.In(last, unicode.L, unicode.M, unicode.N) && last != ')' {
		return text, 0
	}
	return rest, ending
}
