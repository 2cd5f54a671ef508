// Package policytest runs a policy's tests on the real gate and the real log,
// in a throwaway home, with the test files' records in the services' place.
// docs/testing.md is the reference for the format.
//
// Cases, pairs, the cells of a matrix and red lines all become scenarios, and
// one runner plays those.
package policytest

import (
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
)

// A File is one file of tests.
type File struct {
	Tags      []string   `yaml:"tags,omitempty,flow"`
	Defaults  Given      `yaml:"defaults,omitempty"`
	Records   Records    `yaml:"records,omitempty"`
	Cases     []Case     `yaml:"cases,omitempty"`
	Matrices  []Matrix   `yaml:"matrix,omitempty"`
	Scenarios []Scenario `yaml:"scenarios,omitempty"`
}

// Records holds what the services answer, by request: "shop GET /orders/1001".
// A nil record is a 404.
type Records = map[string]any

// Given is a situation: who acts, under what grant and when, and what they do.
// What it leaves out comes from the level above it.
type Given struct {
	User       string         `yaml:"user,omitempty"`
	Issuer     string         `yaml:"issuer,omitempty"`
	Attributes map[string]any `yaml:"attributes,omitempty,flow"`
	Link       `yaml:",inline"`
	// Via is the chain of sub-agents under Agent. The last one acts.
	Via []Link `yaml:"via,omitempty,flow"`
	// Session tells apart the sessions of one scenario.
	Session string    `yaml:"session,omitempty"`
	At      time.Time `yaml:"at,omitempty"`

	// Tool is SERVICE.TOOL, or TOOL where only one service has that.
	Tool string         `yaml:"tool,omitempty"`
	Args map[string]any `yaml:"args,omitempty,flow"`
	// Request is "SERVICE METHOD /path?query".
	Request string `yaml:"request,omitempty"`
	Body    any    `yaml:"body,omitempty,flow"`
	// Command is a shell command, which is decided and never run.
	Command string `yaml:"command,omitempty"`

	// Records changes fields of the file's records, or adds records.
	Records Records `yaml:"records,omitempty"`
}

// A Link is one grant of a chain.
type Link struct {
	Agent     string        `yaml:"agent,omitempty" short:"true"`
	Purpose   string        `yaml:"purpose,omitempty"`
	Services  []string      `yaml:"services,omitempty,flow"`
	Scopes    []string      `yaml:"scopes,omitempty,flow"`
	Resources []string      `yaml:"resources,omitempty,flow"`
	TTL       time.Duration `yaml:"ttl,omitempty"`
	Uses      int           `yaml:"uses,omitempty"`
}

// Want is what must come of a step. Its values are patterns: see mismatch.
type Want struct {
	Expect action.Verdict `yaml:"expect,omitempty" choice:"allow ask deny"`
	Code   action.Code    `yaml:"code,omitempty"`
	Rule   string         `yaml:"rule,omitempty"`
	// Entry is the action's line in the log, Shows the confirmation's facts, and
	// Reply what the agent gets back.
	Entry map[string]any `yaml:"entry,omitempty,flow"`
	Shows map[string]any `yaml:"shows,omitempty,flow"`
	Reply any            `yaml:"reply,omitempty,flow"`
	// Sent lists the actions that have reached a service, and Log the lines of
	// all actions, from the start of the test.
	Sent any `yaml:"sent,omitempty"`
	Log  any `yaml:"log,omitempty"`
}

// A Case is one action and its decision.
type Case struct {
	Line  policy.SourceLine `yaml:"-"`
	Name  string            `yaml:"name,omitempty"`
	Tags  []string          `yaml:"tags,omitempty,flow"`
	Given `yaml:",inline"`
	Want  `yaml:",inline"`
	Pairs []Pair `yaml:"pairs,omitempty"`
}

// A Pair changes exactly one thing in its case, and the decision must flip.
type Pair struct {
	Line  policy.SourceLine `yaml:"-"`
	Name  string            `yaml:"name,omitempty"`
	Given `yaml:",inline"`
	Want  `yaml:",inline"`
}

// A Matrix tries every action as every subject. What a subject does not list
// must be denied.
type Matrix struct {
	Line     policy.SourceLine `yaml:"-"`
	Name     string            `yaml:"name,omitempty"`
	Tags     []string          `yaml:"tags,omitempty,flow"`
	Given    `yaml:",inline"`
	Actions  []Heading `yaml:"actions"`
	Subjects []Subject `yaml:"subjects"`
}

// A Heading is a named part of a situation.
type Heading struct {
	Line  policy.SourceLine `yaml:"-"`
	Name  string            `yaml:"name,omitempty"`
	Given `yaml:",inline"`
}

// A Subject names the actions of its matrix that it may take.
type Subject struct {
	Heading `yaml:",inline"`
	Allow   []string `yaml:"allow,omitempty,flow"`
	Ask     []string `yaml:"ask,omitempty,flow"`
}

// A Scenario is several steps in one session.
type Scenario struct {
	Line policy.SourceLine `yaml:"-"`
	Name string            `yaml:"name,omitempty"`
	Tags []string          `yaml:"tags,omitempty,flow"`
	// Live puts the real services in the records' place.
	Live  bool `yaml:"live,omitempty"`
	Given `yaml:",inline"`
	Steps []Step `yaml:"steps"`
}

// A Step is an action, or one of the events below. Steps that name the same
// user and chain use the same grant.
type Step struct {
	Line  policy.SourceLine `yaml:"-"`
	Given `yaml:",inline"`
	Want  `yaml:",inline"`
	// Fault makes the service take the action and never answer.
	Fault string `yaml:"fault,omitempty" choice:"timeout"`
	// Save names fields of the reply, for later steps to use as ${NAME}.
	Save map[string]string `yaml:"save,omitempty,flow"`

	// Again repeats the latest action, as the same user unless another is given.
	Again bool `yaml:"again,omitempty"`
	// Answer is the person's answer to the latest question; with Run, to all.
	Answer string        `yaml:"answer,omitempty" choice:"approve reject"`
	Revoke string        `yaml:"revoke,omitempty" choice:"grant parent session user agent"`
	Wait   time.Duration `yaml:"wait,omitempty"`
	// Policy is a file to put in force for the rest of the scenario.
	Policy string `yaml:"policy,omitempty"`
	// Note is the agent's own words, which go into the log and change nothing.
	Note string `yaml:"note,omitempty"`
	// Together holds actions that start at the same moment.
	Together []Step `yaml:"together,omitempty"`
	// Check reads from a live service, around the policy: "chat GET /messages".
	Check string `yaml:"check,omitempty"`
	// Run is an agent's command line, and Prompt its standard input.
	Run    []string `yaml:"run,omitempty,flow"`
	Prompt string   `yaml:"prompt,omitempty"`

	service, tool string // Tool, taken apart
	expire        bool   // end the grant's life, without moving the clock that other tests share
}

// Parse reads a file of tests. Each line of its error starts with name and a
// line number.
func Parse(name string, src []byte) (*File, error) {
	f := new(File)
	return f, policy.DecodeYAML(name, src, "test file", "cases:", f)
}

// YAML returns the text that Parse reads.
func (f *File) YAML() ([]byte, error) { return policy.EncodeYAML(f) }
