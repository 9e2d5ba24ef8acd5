package cases

import (
	"encoding/xml"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`

	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`

	Suites []*junitSuite `xml:"testsuite"`
}

// junitSuite has the cases of one file.
type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Time     seconds     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	File      string        `xml:"file,attr,omitempty"`
	Time      seconds       `xml:"time,attr"`
	Failure   *junitProblem `xml:"failure"`
	Error     *junitProblem `xml:"error"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

type seconds time.Duration

func (s seconds) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', 3, 64), nil
}

// JUnit gives the results as JUnit XML. A character that XML cannot hold becomes U+FFFD.
func JUnit(results []Result) ([]byte, error) {
	var report junitSuites
	for _, result := range results {
		file := filepath.ToSlash(result.Case.File())
		c := junitCase{
			Name: result.Case.Name, ClassName: file, File: file, Time: seconds(result.Duration),
			Output: strings.Join(result.Notes, "\n"),
		}
		switch result.Outcome {
		case Failed:
			c.Failure = problemOf(strings.Join(result.Details, "\n") + "\nat " + result.Case.Position())
		case InError:
			c.Error = problemOf(strings.Join(result.Details, "\n") + "\nat " + result.Case.Position())
		default:
		}
		report.add(c)
	}
	return report.encode()
}

// JUnitOfError is the report of a run that could not begin. It keeps a CI job from showing that of an earlier run.
func JUnitOfError(err error) ([]byte, error) {
	var report junitSuites
	report.add(junitCase{Name: "the cases and plugins load", ClassName: "usher", Error: problemOf(err.Error())})
	return report.encode()
}

func problemOf(text string) *junitProblem {
	firstLine, _, _ := strings.Cut(text, "\n")
	return &junitProblem{Message: firstLine, Text: text}
}

func (r *junitSuites) add(c junitCase) {
	if len(r.Suites) == 0 || r.Suites[len(r.Suites)-1].Name != c.ClassName {
		r.Suites = append(r.Suites, &junitSuite{Name: c.ClassName})
	}
	suite := r.Suites[len(r.Suites)-1]
	suite.Cases = append(suite.Cases, c)
	suite.Time += c.Time
	suite.Tests++
	r.Tests++
	if c.Failure != nil {
		suite.Failures++
		r.Failures++
	}
	if c.Error != nil {
		suite.Errors++
		r.Errors++
	}
}

func (r *junitSuites) encode() ([]byte, error) {
	r.Name = "usher test"
	text, err := xml.MarshalIndent(r, "", "  ")
	return []byte(xml.Header + string(text) + "\n"), err
}
