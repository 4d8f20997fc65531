package changes

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// isCrash reports whether the error of a step is the operator's doing.
func isCrash(err error) bool { return runner.IsFinding(err) || errors.Is(err, runner.ErrExited) }

// crashOf words such an error. Two panics are one bug if they have the same top frame.
func crashOf(err error, secrets state.Secrets) symptom {
	_, text, _ := strings.Cut(secrets.Redact(err.Error()), `": `) // after the name of the step
	headline, _, _ := strings.Cut(text, "\n")
	message := regexp.MustCompile(`panic(?:": ?"|="|: )((?:\\"|[^"\\\n])*)`).FindStringSubmatch(text)
	frames := topFrames(text)
	if message == nil || len(frames) == 0 {
		return symptom{Detail: Detail{Message: text}, kind: Crash, cause: regexp.MustCompile(`\d+`).ReplaceAllString(headline, "")}
	}
	text = "the operator panicked: " + regexp.MustCompile(` \[recovered.*`).ReplaceAllString(message[1], "") + "\nat " + strings.Join(frames, "\nat ")
	return symptom{Detail: Detail{Message: text}, kind: Crash, cause: frames[0]}
}

// topFrames returns the files and lines nearest to where a panic began. The stack may be inside a line of a log.
func topFrames(text string) []string {
	from := max(strings.LastIndex(text, "panic({"), strings.Index(text, "[running]"))
	if from < 0 {
		return nil
	}
	stack := strings.NewReplacer(`\n`, " ", `\t`, " ").Replace(text[from:])
	frames := regexp.MustCompile(`\S+\.go:\d+`).FindAllString(stack, -1)
	frames = slices.DeleteFunc(frames, func(frame string) bool { return strings.Contains("/"+frame, "/runtime/") })
	return frames[:min(len(frames), 3)]
}
