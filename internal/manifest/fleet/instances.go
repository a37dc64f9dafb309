package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxInstances is below the unprivileged ports, which are common names of instances
// and must not pass for a count.
const maxInstances = 1000

var (
	number       = regexp.MustCompile(`^[-+\d.]+$`)
	instanceText = regexp.MustCompile(`^[-\w.:@]+$`)
)

// Instances says which instances to make of templates. It is the value of a flag,
// and its zero value names none.
type Instances struct {
	// byPrefix has the instances of all other templates under "".
	byPrefix map[string][]string
}

// Set takes a count, which stands for 1 to that number, or names with commas
// between them. After TEMPLATE= they are for that template alone.
func (in *Instances) Set(text string) error {
	template, list, named := strings.Cut(text, "=")
	if !named {
		template, list = "", text
	}
	prefix, _, _ := strings.Cut(template, "@")
	if named && !nameText.MatchString(prefix) {
		return errors.New("want the name of a template before =, as in web=3")
	}
	if _, ok := in.byPrefix[prefix]; ok {
		return errors.New("given twice; to tell templates apart, write web=3 for web@.service")
	}
	instances, err := parseInstances(list)
	if err != nil {
		return err
	}
	if in.byPrefix == nil {
		in.byPrefix = map[string][]string{}
	}
	in.byPrefix[prefix] = instances
	return nil
}

func parseInstances(list string) (instances []string, err error) {
	if number.MatchString(list) {
		count, err := strconv.Atoi(list)
		if err != nil || count < 1 || count > maxInstances {
			return nil, fmt.Errorf("want a count from 1 to %d; for one instance of that name, put a comma after it", maxInstances)
		}
		for i := range count {
			instances = append(instances, strconv.Itoa(i+1))
		}
		return instances, nil
	}
	for instance := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		switch instance = strings.TrimSpace(instance); {
		case !instanceText.MatchString(instance), strings.Contains(instance, ".."):
			return nil, errors.New("want a count such as 3, or names of " + nameAlphabet + " as in a,b")
		case slices.Contains(instances, instance):
			return nil, fmt.Errorf("%q is there twice", instance)
		}
		instances = append(instances, instance)
	}
	return instances, nil
}

// String returns the flag's default.
func (*Instances) String() string { return "" }

// Type names the flag's value in help.
func (*Instances) Type() string { return "instances" }

func (in Instances) of(template name) []string {
	if instances, ok := in.byPrefix[template.prefix()]; ok {
		return instances
	}
	return in.byPrefix[""]
}
