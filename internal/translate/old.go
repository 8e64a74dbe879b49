package translate

// Chat is the name of the Chat Completions format.
//
//go:fix inline
const Chat = "chat"
