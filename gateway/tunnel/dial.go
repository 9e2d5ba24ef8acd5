package tunnel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/coder/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrNotServed is the error of Dial for a gateway that answers, and takes no tunnels.
var ErrNotServed = errors.New("usher takes no tunnels")

// Dial opens a tunnel to the webhook port at a URL. ctx bounds only the opening.
// If the apiserver refuses it, the error is the apiserver's Status.
func Dial(ctx context.Context, client *http.Client, url string) (net.Conn, error) {
	socket, response, err := websocket.Dial(ctx, url+Path, &websocket.DialOptions{HTTPClient: client})
	if err == nil {
		return websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), nil
	}
	if response == nil {
		return nil, err
	}
	defer response.Body.Close()
	refusal := new(apierrors.StatusError)
	undecoded := json.NewDecoder(response.Body).Decode(&refusal.ErrStatus)
	switch {
	case response.StatusCode == http.StatusNotFound && refusal.ErrStatus.Details == nil:
		return nil, ErrNotServed // The apiserver's own 404 would name what is missing.
	case undecoded == nil && refusal.ErrStatus.Kind == "Status":
		return nil, refusal
	}
	return nil, fmt.Errorf("the answer was HTTP %d; does a proxy on the way refuse WebSockets?", response.StatusCode)
}
