//go:build e2e && linux

package node

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/deploy/rig/node"
)

// chromium is a headless browser inside the node. It is driven by the DevTools protocol, over two pipes.
type chromium struct {
	*cluster
	commands, answers *os.File
	reader            *bufio.Reader
	lastID            int
	// session is that of the tab that was opened last.
	session string
}

func (c *cluster) startChromium() *chromium {
	c.t.Helper()
	theirCommands, commands, err := os.Pipe()
	c.ok(err)
	defer theirCommands.Close()
	answers, theirAnswers, err := os.Pipe()
	c.ok(err)
	defer theirAnswers.Close()
	// The node runs as root, for which Chromium has no sandbox. Its profile goes with the node's folder.
	cmd := exec.CommandContext(c.t.Context(), "chromium", "--headless", "--no-sandbox", "--remote-debugging-pipe",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--window-size=1400,1000",
		"--user-data-dir="+filepath.Join(c.API.Dir, "chromium"))
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+c.API.Dir, "TMPDIR=/run") // A socket's path must be short.
	cmd.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	c.ok(cmd.Start())
	c.t.Cleanup(func() { _, _, _ = cmd.Wait(), commands.Close(), answers.Close() })
	return &chromium{cluster: c, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
}

// call gives a command's answer, which may be an error.
func (b *chromium) call(method string, params map[string]any) gjson.Result {
	b.t.Helper()
	b.lastID++
	command := map[string]any{"id": b.lastID, "method": method, "params": params}
	if !strings.HasPrefix(method, "Target.") {
		command["sessionId"] = b.session
	}
	data, err := json.Marshal(command)
	b.ok(err)
	_, err = b.commands.Write(append(data, 0))
	b.ok(err)
	b.ok(b.answers.SetReadDeadline(time.Now().Add(patience)))
	for {
		message, err := b.reader.ReadString(0)
		b.ok(err)
		if answer := gjson.Parse(message); answer.Get("id").Int() == int64(b.lastID) {
			return answer
		}
	}
}

// open opens a new tab, which shares no sign-in with the others.
func (b *chromium) open(url string) {
	b.t.Helper()
	tab := b.call("Target.createTarget", map[string]any{"url": url}).Get("result.targetId").Str
	attached := b.call("Target.attachToTarget", map[string]any{"targetId": tab, "flatten": true})
	b.session = attached.Get("result.sessionId").Str
}

func (b *chromium) evaluate(script string) gjson.Result {
	b.t.Helper()
	return b.call("Runtime.evaluate", map[string]any{"expression": script}).Get("result.result.value")
}

// sees waits until the page has all the texts, and gives all that it has.
func (b *chromium) sees(texts ...string) (page string) {
	b.t.Helper()
	b.await("the page", func() error {
		page = b.evaluate("document.body.innerText").Str
		return has(page, texts...)
	})
	return page
}

// click follows the first link in the page's main part that has the text.
func (b *chromium) click(text string) {
	b.t.Helper()
	const script = `[...document.querySelectorAll("main a")].find((a) => a.innerText.includes(%q)).click(), true`
	b.await("a link", func() error {
		if !b.evaluate(fmt.Sprintf(script, text)).Bool() {
			return fmt.Errorf("none has %q in:\n%s", text, b.evaluate("document.body.innerText").Str)
		}
		return nil
	})
}

// shoot saves a picture of the tab, if the environment names a folder for it.
func (b *chromium) shoot(name string) {
	b.t.Helper()
	dir := os.Getenv(node.ScreenshotsVariable)
	if dir == "" {
		return
	}
	shot := b.call("Page.captureScreenshot", map[string]any{"captureBeyondViewport": true})
	picture, err := base64.StdEncoding.DecodeString(shot.Get("result.data").Str)
	b.ok(err)
	b.ok(os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
}

// has is nil if a text has all the parts.
func has(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}
