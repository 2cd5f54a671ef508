package vault

// WebhookSlot holds the whole URL of the approvals' webhook at an origin.
func WebhookSlot(origin string) Slot { return Slot{Service: ownPrefix + "webhook", Binding: origin} }
