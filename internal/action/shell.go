package action

// The tools of the built-in service. Each has the scope "shell:" and its name.
const (
	ToolExec  = "exec"
	ToolRead  = "read"
	ToolWrite = "write"
)

// Confinement says where a command would run.
type Confinement string

// The places where a command runs. Only the first is confined.
const (
	Sandboxed  Confinement = "sandbox"
	NoSandbox  Confinement = "no_sandbox" // the system offers none
	Unconfined Confinement = "unconfined" // the caller asked for none
	InClient   Confinement = "client"     // a coding agent runs it in its own way
)

// ShellArgs are the arguments of a command or of a use of files: the text, and
// all that was learned about it where the files are. The decision reads nothing
// else, so it can be made on another machine, and again from the log.
type ShellArgs struct {
	Command string `json:"command,omitempty"`
	Cwd     string `json:"cwd"`
	Project string `json:"project,omitempty"`
	// Files are what a file tool names, and Content is a hash of what it would write.
	Files   []string `json:"files,omitempty"`
	Content string   `json:"content_sha256,omitempty"`

	// The classifier's verdict, and a hash of the policy's lists that it was given.
	Class      string   `json:"class"`
	Reason     string   `json:"reason"`
	Confinable bool     `json:"confinable,omitzero"`
	Network    bool     `json:"network,omitzero"`
	Outside    bool     `json:"outside,omitzero"`
	Execs      bool     `json:"runs_exec,omitzero"`
	Typed      bool     `json:"typed,omitzero"`
	Paths      []string `json:"paths,omitempty"`
	Rules      string   `json:"rules,omitempty"`
	// Procura says that it runs this program. Only the process that runs the command needs to know.
	Procura bool `json:"-"`

	Runs Confinement `json:"runs,omitempty"`
	// Online says that the sandbox has the gate as its network.
	Online bool `json:"online,omitzero"`
	// Approval names policies, apart by spaces, that the caller asks for besides the owner's.
	Approval string `json:"approval,omitempty"`
}
