package budget

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const spaces = " \t\r\n"

// firstArgumentChecks names the function that sees the first argument of each of
// Helm's own functions. Helm does not export those, so they can't be wrapped.
var firstArgumentChecks = map[string]string{
	"tpl":      templateFunc,
	"fromYaml": yamlFunc, "fromYamlArray": yamlFunc,
	"fromJson": dataFunc, "fromJsonArray": dataFunc, "fromToml": dataFunc,
	"toYaml": dataFunc, "mustToYaml": dataFunc, "toYamlPretty": dataFunc,
	"toJson": dataFunc, "mustToJson": dataFunc, "toToml": dataFunc, "mustToToml": dataFunc,
}

var (
	declaration   = regexp.MustCompile(`^\$[\pL\pN_]*\s*(,\s*\$[\pL\pN_]*\s*)?:?=`)
	insertedCheck = regexp.MustCompile(` \(_(?:template|yaml|data) ([^()]*)\)| ?_(?:yaml|data) \||\|_print`)
)

// Instrument rewrites a template so that it reports its work to a [Budget]. The
// result prints the same, and every action stays on its line. left and right are
// the template's delimiters.
//
//	{{ range .List }}- {{ toYaml . }}{{ end }}
//
// becomes, apart from the calls that open and close the whole template,
//
//	{{ range .List }}- {{ toYaml (_data .)|_print }}{{_spend 2 3}}{{ end }}
//
// Text that is no valid template stays invalid, for the parser to report.
func Instrument(text, left, right string) string {
	r := rewriter{text: text, left: left, right: right, blocks: []block{{keyword: "define"}}}
	if !r.scan() {
		return text
	}
	slices.SortStableFunc(r.insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var result strings.Builder
	result.Grow(len(text) + 16*len(r.insertions))
	copied := 0
	for _, in := range r.insertions {
		result.WriteString(text[copied:in.at])
		result.WriteString(in.text)
		copied = in.at
	}
	result.WriteString(text[copied:])
	return result.String()
}

// Uninstrument takes the inserted calls out of the actions that an error quotes.
func Uninstrument(message string) string {
	return insertedCheck.ReplaceAllStringFunc(message, func(call string) string {
		if argument := insertedCheck.FindStringSubmatch(call)[1]; argument != "" {
			return " " + argument
		}
		return ""
	})
}

// rewriter scans a template once, and notes what to insert where.
type rewriter struct {
	text, left, right string
	pos               int
	insertions        []insertion

	// blocks are the actions that still wait for their end. The first is the file.
	blocks []block
	// size and steps are the literal text and the work that no call has counted yet.
	size, steps int
	// last is the latest action that was scanned.
	last action
	// nesting counts the open parentheses.
	nesting int
}

type insertion struct {
	at   int
	text string
}

// action is the place of one action, with its delimiters.
type action struct {
	start, end          int
	trimLeft, trimRight bool
}

type block struct {
	keyword string
	opening action
	// hasContent is false for a template of only spaces and comments. That one must
	// stay empty, or it would replace an earlier template of the same name.
	hasContent bool
}

func (r *rewriter) insert(at int, text string) {
	r.insertions = append(r.insertions, insertion{at, text})
}

// insertBefore adds an action in front of another, and takes over its trim marker.
func (r *rewriter) insertBefore(a action, call string) {
	if a.trimLeft {
		call = "- " + call
	}
	r.insert(a.start, r.left+call+r.right)
}

// insertAfter adds an action behind another, and takes over its trim marker.
func (r *rewriter) insertAfter(a action, call string) {
	if a.trimRight {
		call += " -"
	}
	r.insert(a.end, r.left+call+r.right)
}

// pending gives the call that counts the work since the last such call.
func (r *rewriter) pending(function string) string {
	call := fmt.Sprintf("%s %d %d", function, r.size, r.steps)
	r.size, r.steps = 0, 0
	return call
}

// scan reports false for text that can't be a template.
func (r *rewriter) scan() bool {
	for {
		length := strings.Index(r.text[r.pos:], r.left)
		if length < 0 {
			break
		}
		a := action{start: r.pos + length}
		literal := r.text[r.pos:a.start]
		r.pos = a.start + len(r.left)
		if rest := r.text[r.pos:]; len(rest) > 1 && rest[0] == '-' && isSpace(rest[1]) {
			a.trimLeft = true
			literal = strings.TrimRight(literal, spaces)
			r.pos += 2
		}
		r.addLiteral(literal)
		if !r.scanAction(a) {
			return false
		}
	}
	r.addLiteral(r.text[r.pos:])
	if len(r.blocks) != 1 {
		return false
	}
	if r.blocks[0].hasContent {
		r.insertAfter(action{}, enterFunc)
		r.insertAfter(r.last, r.pending(leaveFunc))
	}
	return true
}

func (r *rewriter) addLiteral(literal string) {
	if r.last.trimRight {
		literal = strings.TrimLeft(literal, spaces)
	}
	r.size += len(literal)
	if strings.TrimSpace(literal) != "" {
		r.blocks[len(r.blocks)-1].hasContent = true
	}
}

// scanAction starts behind the left delimiter, and ends behind the right one.
func (r *rewriter) scanAction(a action) bool {
	keyword := "comment"
	if strings.HasPrefix(r.text[r.pos:], "/*") {
		length := strings.Index(r.text[r.pos+2:], "*/")
		if length < 0 {
			return false
		}
		r.pos += length + len("/**/")
	} else {
		keyword = r.scanStatement()
	}
	r.skipSpaces()
	if !r.atRightDelimiter() {
		return false
	}
	a.trimRight = !strings.HasPrefix(r.text[r.pos:], r.right)
	if a.trimRight {
		r.pos++
	}
	r.pos += len(r.right)
	a.end = r.pos
	r.last = a
	return r.followBlocks(keyword, a)
}

// scanStatement scans the inside of an action, and returns its keyword, if any.
func (r *rewriter) scanStatement() string {
	r.skipSpaces()
	keyword := r.scanKeyword()
	if keyword == "else" {
		r.skipSpaces()
		r.scanKeyword() // "if" or "with", which opens no further block
	}
	end, assigns := r.scanPipeline()
	if keyword == "" && !assigns && end > 0 {
		r.insert(end, "|"+printFunc)
	}
	return keyword
}

func (r *rewriter) scanKeyword() string {
	end := r.pos
	for end < len(r.text) && isWordLetter(r.text[end]) {
		end++
	}
	switch word := r.text[r.pos:end]; word {
	case "if", "else", "with", "range", "end", "break", "continue", "define", "block", "template":
		r.pos = end
		return word
	default:
		return ""
	}
}

// followBlocks counts the pending work wherever control may go elsewhere.
func (r *rewriter) followBlocks(keyword string, a action) bool {
	current := &r.blocks[len(r.blocks)-1]
	switch keyword {
	case "comment":
		return true
	case "define":
		r.size, r.steps = 0, 0 // the file's own text is printed once, so it need not be exact
		r.blocks = append(r.blocks, block{keyword: keyword, opening: a})
		return true
	case "end":
		return r.closeBlock(a)
	}
	current.hasContent = true
	endsIteration := keyword == "break" || keyword == "continue" || keyword == "else" && current.keyword == "range"
	if endsIteration || keyword != "" && r.worthCounting() {
		r.insertBefore(a, r.pending(spendFunc))
	}
	switch keyword {
	case "if", "with", "range", "block":
		r.blocks = append(r.blocks, block{keyword: keyword, opening: a})
	}
	return true
}

// worthCounting lets a few steps wait for the next call, since calls take time too.
func (r *rewriter) worthCounting() bool { return r.size > 0 || r.steps > 32 }

func (r *rewriter) closeBlock(end action) bool {
	if len(r.blocks) == 1 {
		return false
	}
	closed := r.blocks[len(r.blocks)-1]
	r.blocks = r.blocks[:len(r.blocks)-1]
	switch {
	case closed.keyword == "define" || closed.keyword == "block":
		if closed.hasContent {
			r.insertAfter(closed.opening, enterFunc)
			r.insertBefore(end, r.pending(leaveFunc))
		}
	case closed.keyword == "range" || r.worthCounting():
		r.insertBefore(end, r.pending(spendFunc))
	}
	return true
}

// scanPipeline scans up to a closing parenthesis or the right delimiter. It
// returns where the last operand ends, or 0 if there is none, and whether the
// pipeline assigns a variable.
func (r *rewriter) scanPipeline() (end int, assigns bool) {
	r.skipSpaces()
	if strings.HasPrefix(r.text[r.pos:], "$") {
		declared := declaration.FindString(r.text[r.pos:min(r.pos+256, len(r.text))])
		r.pos += len(declared)
		assigns = declared != ""
	}
	for piped := false; ; piped = true {
		end = max(end, r.scanCommand(piped))
		if !strings.HasPrefix(r.text[r.pos:], "|") {
			return end, assigns
		}
		r.pos++
	}
}

// scanCommand scans a function with its arguments, or a lone value.
func (r *rewriter) scanCommand(piped bool) (end int) {
	var check string
	commandStart := r.pos
	for index := 0; ; index++ {
		r.skipSpaces()
		start := r.pos
		r.scanOperand()
		if r.pos == start {
			if index == 1 && check != "" && piped { // the argument comes through the pipe
				r.insert(commandStart, " "+check+" |")
			}
			return end
		}
		end = r.pos
		r.steps++
		operand := r.text[start:end]
		switch {
		case index == 0:
			check = firstArgumentChecks[operand]
		case index == 1 && check != "" && operand != "nil":
			r.insert(start, "("+check+" ")
			r.insert(end, ")")
		}
	}
}

// scanOperand scans one word, which may hold strings and parentheses.
func (r *rewriter) scanOperand() {
	for r.pos < len(r.text) && !r.atRightDelimiter() {
		switch c := r.text[r.pos]; {
		case isSpace(c), c == '|', c == ')':
			return
		case c == '"', c == '\'', c == '`':
			r.scanQuoted(c)
		case c == '(':
			r.scanParentheses()
		default:
			r.pos++
		}
	}
}

func (r *rewriter) scanParentheses() {
	const maxNesting = 10_000 // the parser's own limit
	r.nesting++
	if r.nesting > maxNesting {
		r.pos = len(r.text)
		return
	}
	r.pos++
	r.scanPipeline()
	r.nesting--
	if strings.HasPrefix(r.text[r.pos:], ")") {
		r.pos++
	}
}

func (r *rewriter) scanQuoted(quote byte) {
	for r.pos++; r.pos < len(r.text) && r.text[r.pos] != quote; r.pos++ {
		if r.text[r.pos] == '\\' && quote != '`' {
			r.pos++
		}
	}
	r.pos = min(r.pos+1, len(r.text))
}

// atRightDelimiter also holds at the trim marker in front of the delimiter.
func (r *rewriter) atRightDelimiter() bool {
	rest := r.text[r.pos:]
	if strings.HasPrefix(rest, "-") && isSpace(r.text[r.pos-1]) {
		rest = rest[1:]
	}
	return strings.HasPrefix(rest, r.right)
}

func (r *rewriter) skipSpaces() {
	for r.pos < len(r.text) && isSpace(r.text[r.pos]) {
		r.pos++
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func isWordLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_'
}
