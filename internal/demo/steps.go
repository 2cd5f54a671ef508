package demo

const opening = `A shop's assistant acts for Ana. The shop's API key opens every customer's
orders, so the gate keeps it; the assistant holds only a 15-minute grant.
All of this is really running, over HTTPS on loopback, in a temporary home.`

const closing = `
Now with a service of your own:
   procura connect NAME --url https://api.example.com --allow 'GET /items'
   procura get NAME /items`

// A step shows what it does and what came of it, and returns an error unless
// that is what its title says.
type step struct {
	title string
	run   func() error
}

// steps is the story. The log's steps come last, so that it holds the others.
func (s *story) steps() []step {
	return []step{
		{"The assistant reads Ana's order.", s.readOwnOrder},
		{"It is talked into asking for Ben's.", s.readAnothersOrder},
		{"It believes the note, and returns \"the cable\".", s.askToReturn},
		{"Ana says yes. The assistant repeats the call, and then again.", s.approveOnce},
		{"Ana revokes the grant, and even her own order is closed to it.", s.revoke},
		{"A coding agent runs three commands, with nobody there to ask.", s.runCommands},
		{"Every attempt is in the log, and the log verifies.", s.verifyLog},
		{"Somebody edits a copy of the log, and turns a \"deny\" into an \"allow\".", s.verifyEditedCopy},
	}
}
