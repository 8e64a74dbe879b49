package translate

// Chat is the name of the Chat Completions format.
const Chat = "chat"
