// Mockengine is an OpenAI-style streaming server with fixed answers, for
// deterministic tests of the real binary behind --engine-url. It listens on a
// free loopback port, prints {"url":"http://127.0.0.1:PORT/v1"} and exits when
// stdin closes. It answers by the last message:
//
//	say TEXT        streams TEXT exactly, in small chunks
//	count N MS      streams "1 2 3 … N", one number every MS milliseconds
//	call NAME JSON  calls that tool with those arguments
//	a tool result   "Result: " and the result's content
//	fail            streams "Oh" and aborts the connection
//	anything else   "You said: TEXT (message K)", K counting the user messages
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", handleCompletion)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { log.Fatal(server.Serve(listener)) }()

	fmt.Printf("{\"url\":\"http://%s/v1\"}\n", listener.Addr())
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		log.Fatal(err)
	}
}
