package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
)

// playAgent is the program agent in scripts. It makes one call where the OpenAI
// SDKs would, prints the reply's status and its own arguments, and exits with
// the status in $EXIT.
func playAgent() {
	resp, err := http.Post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", "application/json",
		strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"hi"}]}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resp.StatusCode, resp.Header.Get("Weir-Error"), os.Args[1:])
	status, _ := strconv.Atoi(os.Getenv("EXIT")) // unset means 0
	os.Exit(status)
}
