package budget

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"text/template"

	"github.com/bundle/bundle/internal/yamlfile"
)

// The functions that [Instrument] inserts calls to.
const (
	enterFunc    = "_enter"
	leaveFunc    = "_leave"
	spendFunc    = "_spend"
	printFunc    = "_print"
	dataFunc     = "_data"
	yamlFunc     = "_yaml"
	templateFunc = "_template"
)

// Funcs returns the functions for a template that [Instrument] has rewritten:
// those that the inserted calls need, and a counting version of each function in
// library and of text/template's own printers. It leaves out the functions of
// library that need no counting, so add library to the template first.
func (b *Budget) Funcs(library template.FuncMap) template.FuncMap {
	funcs := template.FuncMap{
		enterFunc:    func() string { b.enter(); return "" },
		leaveFunc:    func(size, steps int) string { b.callDepth--; return b.spend(size, steps) },
		spendFunc:    b.spend,
		printFunc:    b.countPrinted,
		dataFunc:     b.countData,
		yamlFunc:     b.countYAML,
		templateFunc: b.instrumentTpl,
	}
	for _, source := range []template.FuncMap{builtinPrinters, library} {
		for name, function := range source {
			if !buildsNothing[name] {
				funcs[name] = b.counting(name, function)
			}
		}
	}
	return funcs
}

var builtinPrinters = template.FuncMap{
	"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
	"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
}

// spend counts literal text, and the steps of the actions around it.
func (b *Budget) spend(size, steps int) string {
	b.step(steps + 2)
	b.print(size)
	return ""
}

// countPrinted takes and gives a [reflect.Value], which reaches the printer just as
// it was. An `any` would lose the methods that have a pointer receiver.
func (b *Budget) countPrinted(v reflect.Value) reflect.Value {
	b.step(2)
	b.print(b.writtenSize(v, 0))
	return v
}

// countData sees a value that Helm is about to encode or decode.
func (b *Budget) countData(v reflect.Value) reflect.Value {
	const stepsPerCall = 50
	size := b.writtenSize(v, 0)
	b.step(stepsPerCall + size/16)
	b.build(size)
	return v
}

// countYAML sees text that Helm is about to parse.
func (b *Budget) countYAML(text string) string {
	b.countData(reflect.ValueOf(text))
	if err := yamlfile.Check([]byte(text)); err != nil {
		b.stop(fmt.Errorf("in the text that fromYaml reads, %w", err))
	}
	return text
}

// instrumentTpl sees text that Helm's tpl is about to run.
func (b *Budget) instrumentTpl(text string) string {
	const stepsPerCall = 250 // Helm clones all of the chart's templates
	b.step(stepsPerCall + len(text)/bytesPerStep)
	b.build(len(text))
	return Instrument(text, "{{", "}}")
}

// counting wraps a function. It checks the arguments before the call, where they
// tell that the result would be too large, and counts the result after it.
func (b *Budget) counting(name string, function any) any {
	original := reflect.ValueOf(function)
	call := original.Call
	if original.Type().IsVariadic() {
		call = original.CallSlice
	}
	return reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
		b.beforeCall(name, args)
		results := call(args)
		size := ownSize(results[0])
		b.checkValue(size)
		b.step(size / bytesPerStep)
		b.build(size)
		return results
	}).Interface()
}

func (b *Budget) beforeCall(name string, args []reflect.Value) {
	size := 0
	if writesArguments[name] {
		for _, arg := range args {
			size += b.writtenSize(arg, 0)
		}
		b.checkValue(size)
		b.build(size)
	} else {
		for _, arg := range args {
			size += ownSize(arg)
		}
	}
	b.step(3 + size/bytesPerStep)
	b.checkValue(predictSize(name, args, size))
	b.step(extraSteps(name, args))
}

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// buildsNothing lists the common functions that take little time, and return a
// small value or one that they were given.
var buildsNothing = setOf(`default empty coalesce ternary all any get set unset hasKey dig first last mustFirst mustLast
	merge mergeOverwrite mustMerge mustMergeOverwrite kindIs kindOf typeIs typeIsLike typeOf hasPrefix hasSuffix
	int int64 float64 add add1 sub mul div mod max min inputs`)

// writesArguments lists the functions that write out or copy all that their arguments hold.
var writesArguments = setOf(`print printf println html js urlquery quote squote cat toString toStrings join sortAlpha
	deepCopy mustDeepCopy toJson toPrettyJson toRawJson mustToJson mustToPrettyJson mustToRawJson toYaml mustToYaml`)

// A printf verb can be far longer than its argument if it has a large width. And with
// an index, many verbs can print the same argument.
var (
	wideVerb    = regexp.MustCompile(`%[-+# .\d\[\]]*(\d{4}|\*)`)
	indexedVerb = regexp.MustCompile(`%[-+# .\d]*\[`)
)

// predictSize is the most that a call may return, for the functions whose result
// can be far larger than their arguments. It is 0 for all others.
func predictSize(name string, args []reflect.Value, argumentSize int) int {
	number := func(i int) float64 { return float64(args[i].Int()) }
	length := func(i int) float64 { return float64(args[i].Len()) }
	count := func(part string, in int) float64 { return float64(strings.Count(args[in].String(), part)) }

	var size float64 // a product of two ints could overflow
	switch name {
	case "repeat":
		size = number(0) * length(1)
	case "until":
		size = max(number(0), -number(0)) * 8
	case "untilStep":
		size = rangeLength(number(0), number(1), number(2)) * 8
	case "seq":
		size = seqLength(args[0].Interface().([]int)) * 64
	case "randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes":
		size = number(0) * 4
	case "indent", "nindent":
		size = number(0) * (count("\n", 1) + 1)
	case "replace":
		size = count(args[0].String(), 2) * length(1)
	case "wrapWith":
		size = length(2) / max(number(0), 1) * length(1)
	case "splitList":
		size = count(args[0].String(), 1) * bytesPerItem
	case "split":
		size = count(args[0].String(), 1) * bytesPerMapEntry
	case "join":
		if list := concrete(args[1]); list.Kind() == reflect.Slice {
			size = length(0) * float64(list.Len())
		}
	case "concat":
		for i := range args[0].Len() {
			size += float64(ownSize(args[0].Index(i)))
		}
	case "printf":
		const widest = 1e6 // fmt's own limit
		if format := args[0].String(); strings.ContainsAny(format, "0123456789*") {
			size = widest * float64(len(wideVerb.FindAllStringIndex(format, -1)))
			size += float64(argumentSize-len(format)) * float64(len(indexedVerb.FindAllStringIndex(format, -1)))
		}
	case "regexReplaceAll", "regexReplaceAllLiteral", "mustRegexReplaceAll", "mustRegexReplaceAllLiteral":
		size = regexGrowth(args[0].String(), args[1].String(), len(args[2].String()))
	case "regexSplit", "regexFindAll", "mustRegexSplit", "mustRegexFindAll":
		size = regexGrowth(args[0].String(), args[1].String(), 4*bytesPerItem)
	}
	return int(min(size, maxValue+1))
}

func rangeLength(start, stop, step float64) float64 {
	if step == 0 {
		return 0
	}
	return (stop - start) / step
}

// seqLength follows the arguments of seq: END, START END, or START STEP END.
func seqLength(args []int) float64 {
	var length float64
	switch len(args) {
	case 1:
		length = float64(args[0])
	case 2:
		length = float64(args[1]) - float64(args[0])
	case 3:
		length = rangeLength(float64(args[0]), float64(args[2]), float64(args[1]))
	}
	return max(length, -length)
}

// regexGrowth is the size of one piece for each match. It counts the matches only
// if a match at every letter would pass the limit.
func regexGrowth(pattern, text string, pieceSize int) float64 {
	if len(text)*pieceSize <= maxValue {
		return 0
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return 0 // the function itself reports it
	}
	matches := 0
	compiled.ReplaceAllStringFunc(text, func(string) string { matches++; return "" })
	return float64(matches) * float64(pieceSize)
}

// extraSteps counts the functions that take far longer than their data suggests.
func extraSteps(name string, args []reflect.Value) int {
	switch name {
	case "genPrivateKey", "genCA", "genSelfSignedCert", "genSignedCert", "bcrypt", "htpasswd", "derivePassword":
		return maxSteps / 100
	case "genCAWithKey", "genSelfSignedCertWithKey", "genSignedCertWithKey":
		return maxSteps / 1000
	case "randAlpha", "randAlphaNum", "randAscii", "randNumeric":
		return 2 * max(int(args[0].Int()), 0)
	case "uniq", "mustUniq":
		items := ownSize(args[0]) / bytesPerItem
		return items * items / 16
	case "semverCompare", "regexMatch", "regexFind", "regexFindAll", "regexSplit", "regexReplaceAll", "regexReplaceAllLiteral":
		return 20 // each call compiles its pattern
	default:
		return 0
	}
}
