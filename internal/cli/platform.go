package cli

import "slices"

// availableOn refuses the shell gate's commands on Windows, where a command is
// not bash and nothing confines it. Exit code 2 makes a client's hook block.
func availableOn(system, command string) error {
	if system == "windows" && slices.Contains([]string{"exec", "check", "hook", "run", "chat"}, command) {
		return usagef("%s needs the shell gate, which is not available on Windows; run the agent and procura in WSL 2", command)
	}
	return nil
}
