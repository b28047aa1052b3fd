//go:build unix

package testdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// startLimit allows for crash recovery on a loaded machine.
const startLimit = 2 * time.Minute

// Server is a PostgreSQL of the caller's own, on loopback, to crash, restart
// and back up. It stops when the calling process dies, however that happens.
// Its methods are for one goroutine at a time.
type Server struct {
	bin, dir string
	port     int
	owner    *syscall.Credential // nil unless we are root, which PostgreSQL refuses to be
	settings []string

	lifeline io.Closer     // nil while stopped
	exited   chan struct{} // closed when the running server has gone
}

// NewServer creates and starts a server from the binaries in $PG_BIN, or else
// those that pg_config names. Each setting is "name=value". The caller closes it.
func NewServer(ctx context.Context, settings ...string) (*Server, error) {
	s, err := emptyServer(settings)
	if err != nil {
		return nil, err
	}
	err = s.run(ctx, "initdb", "--pgdata", s.data(), "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Backup returns a base backup of a running server, as a stopped server with a
// port of its own. The caller closes it.
func (s *Server) Backup(ctx context.Context) (*Server, error) { return s.baseBackup(ctx) }

// Standby is [Server.Backup], but streams from s once it is started, until
// "SELECT pg_promote()". Its name, for synchronous_standby_names, is "standby".
func (s *Server) Standby(ctx context.Context) (*Server, error) {
	return s.baseBackup(ctx, "--write-recovery-conf")
}

func (s *Server) baseBackup(ctx context.Context, options ...string) (*Server, error) {
	backup, err := emptyServer(s.settings)
	if err != nil {
		return nil, err
	}
	options = append(options, "--dbname", s.URL()+"&application_name=standby", "--pgdata", backup.data(), "--checkpoint=fast", "--no-sync")
	if err := backup.run(ctx, "pg_basebackup", options...); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}

// Addr is the host and port, which stay the same across restarts.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL connects as the superuser.
func (s *Server) URL() string { return "postgres://postgres@" + s.Addr() + "/postgres?sslmode=disable" }

// Start starts a stopped server, and returns once it accepts connections.
func (s *Server) Start(ctx context.Context) error {
	if s.lifeline != nil {
		return errors.New("PostgreSQL is already running")
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// The end of standard input, by Crash or by our death, signals the server's own process group.
	args := []string{"-c", `exec 3<&0; (read -r _ <&3; kill -QUIT 0) & exec "$@"`, "sh", filepath.Join(s.bin, "postgres"),
		"-D", s.data(), "-p", strconv.Itoa(s.port), "-h", "127.0.0.1", "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	cmd := exec.Command("sh", args...)
	cmd.Dir, cmd.Stderr = s.dir, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Setpgid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.lifeline, s.exited = lifeline, exited
	go func() {
		_ = cmd.Wait() // its log says why
		close(exited)
	}()
	if err := s.awaitReady(ctx); err != nil {
		s.Crash()
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("start PostgreSQL: %w\n%s", err, said)
	}
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, s.URL())
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return err
		}
	}
}

// Crash is "pg_ctl stop -m immediate": no checkpoint, so the next start replays
// the log. It returns once the server has gone, and does nothing to a stopped one.
func (s *Server) Crash() {
	if s.lifeline != nil {
		_ = s.lifeline.Close() // already closed if it exited by itself
		<-s.exited
		s.lifeline = nil
	}
}

// Restart crashes the server and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	s.Crash()
	return s.Start(ctx)
}

// Close stops the server and removes its files.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, said)
	}
	return nil
}

// emptyServer finds the binaries, an account, a port and a directory.
func emptyServer(settings []string) (s *Server, err error) {
	s = &Server{bin: os.Getenv("PG_BIN"), settings: settings}
	if s.bin == "" {
		out, err := exec.Command("pg_config", "--bindir").Output()
		if err != nil {
			return nil, fmt.Errorf("set PG_BIN to the directory of PostgreSQL's server, or run through make: %w", err)
		}
		s.bin = strings.TrimSpace(string(out))
	}
	if s.owner, err = serverAccount(); err != nil {
		return nil, err
	}
	if s.port, err = freePort(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "payonce-postgres-"); err != nil {
		return nil, err
	}
	if s.owner != nil {
		if err := os.Chown(s.dir, int(s.owner.Uid), int(s.owner.Gid)); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// freePort looks below the ports that systems hand out, since any other test could
// be given one of those while the server is stopped.
func freePort() (port int, err error) {
	const lowest, firstHandedOut = 10_000, 32_768
	for range 100 {
		port = lowest + rand.N(firstHandedOut-lowest)
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

func serverAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		if account, err = user.Lookup("nobody"); err != nil {
			return nil, err
		}
	}
	uid, uidErr := strconv.ParseInt(account.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(account.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
