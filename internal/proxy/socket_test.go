package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

func TestWebSocket(t *testing.T) {
	service := websocket.Handler(func(ws *websocket.Conn) {
		_ = websocket.Message.Send(ws, ws.Request().Header.Get("Authorization")+ws.Request().Header.Get("Sec-Websocket-Extensions"))
		for text := ""; websocket.Message.Receive(ws, &text) == nil; {
			_ = websocket.Message.Send(ws, text)
		}
	})
	w, address := withService(t, `live: {request: GET /live, response: stream, ask: true, headers: [Origin]}, plain: {request: GET /plain}`, service.ServeHTTP)
	host := hostOf(address)

	conn, in := w.secure(host, "")
	fmt.Fprintf(conn, "GET /plain HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", host)
	w.want(read(http.ReadResponse(in, nil)), 403, "not_listed") //nolint:bodyclose // read closes it

	config, err := websocket.NewConfig("wss://"+host+"/live", address)
	w.must(err)
	config.Header.Set("Sec-WebSocket-Extensions", "permessage-deflate")
	conn, _ = w.secure(host, "")
	opened := make(chan error)
	var ws *websocket.Conn
	go func() { ws, err = websocket.NewClient(config, conn); opened <- err }()
	w.home.Approve(w.question())
	w.must(<-opened)

	receive := func(want string) {
		t.Helper()
		var got string
		if err := websocket.Message.Receive(ws, &got); err != nil || got != want {
			t.Fatalf("got %.80q, %v; want %.80q", got, err, want)
		}
	}
	receive("Bearer [redacted]")
	for _, text := range []string{"ends like the key's start: " + secret[:5], strings.Repeat("x", 300), strings.Repeat("y", 70_000)} {
		w.must(websocket.Message.Send(ws, text))
		receive(text)
	}
	w.home.Must("revoke", w.grant.ID)
	_, _ = io.Copy(io.Discard, ws) // it returns once the socket is cut
	w.logged("tool", "live", "outcome", "done", "status", 101.0)
}
