package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var effects = []string{v1.Taint_NoSchedule.String(), v1.Taint_PreferNoSchedule.String(), v1.Taint_NoExecute.String()}

// parseTaintPattern reads KEY[=VALUE][:EFFECT].
func parseTaintPattern(text string) (*v1.Taint, error) {
	taint := &v1.Taint{}
	if colon := strings.LastIndex(text, ":"); colon >= 0 {
		effect := text[colon+1:]
		if taint.Effect = v1.Taint_Effect(v1.Taint_Effect_value[effect]); taint.Effect == v1.Taint_EFFECT_UNSPECIFIED {
			return nil, fmt.Errorf("unknown effect %q%s; want %s", effect, suggest.DidYouMean(effect, effects), strings.Join(effects, ", "))
		}
		text = text[:colon]
	}
	taint.Key, taint.Value, _ = strings.Cut(text, "=")
	if taint.Key == "" {
		return nil, errors.New("the key is missing")
	}
	return taint, nil
}

// parseTaint reads KEY[=VALUE]:EFFECT.
func parseTaint(text string) (*v1.Taint, error) {
	taint, err := parseTaintPattern(text)
	if err == nil && taint.Effect == v1.Taint_EFFECT_UNSPECIFIED {
		return nil, fmt.Errorf("the effect is missing, as in %s:NoSchedule", text)
	}
	return taint, err
}

// parseToleration reads KEY[=VALUE][:EFFECT]. What is left out matches
// anything, and so does the key *.
func parseToleration(text string) (*v1.Toleration, error) {
	taint, err := parseTaintPattern(text)
	if err != nil {
		return nil, err
	}
	toleration := &v1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
	if !strings.Contains(text, "=") {
		toleration.Operator = v1.Toleration_Exists
		if toleration.Key == "*" {
			toleration.Key = ""
		}
	}
	return toleration, nil
}

func formatTaints(taints []*v1.Taint) string {
	texts := make([]string, len(taints))
	for i, t := range taints {
		texts[i] = t.Key
		if t.Value != "" {
			texts[i] += "=" + t.Value
		}
		texts[i] += ":" + t.Effect.String()
	}
	return strings.Join(texts, ",")
}
