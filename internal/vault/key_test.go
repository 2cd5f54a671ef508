package vault

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/procura/procura/internal/testenv"
)

const sampleKeyText = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

func keyFileWith(t *testing.T, content string) Keys {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Keys{File: path}
}

func mustCreateKey(t *testing.T, keys Keys) *Key {
	t.Helper()
	key, err := keys.Create()
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// The value is built from the description on Key alone.
func TestSealedFormat(t *testing.T) {
	secret, _ := hex.DecodeString(sampleKeyText)
	id, _ := hkdf.Key(sha256.New, secret, nil, "procura key id v1", 8)
	sealing, _ := hkdf.Key(sha256.New, secret, nil, "procura seal v1", 32)
	aead, _ := chacha20poly1305.NewX(sealing)
	header, nonce := "\x01"+string(id), strings.Repeat("n", 24)
	sealed := aead.Seal([]byte(header+nonce), []byte(nonce), []byte("hunter2"), []byte(header+"shop"))

	key := mustCreateKey(t, keyFileWith(t, sampleKeyText))
	if plain, err := key.Open(sealed, "shop"); err != nil || string(plain) != "hunter2" || key.ID != hex.EncodeToString(id) {
		t.Errorf("key %s opened %q, %v", key.ID, plain, err)
	}
}

func TestSealedValueOpensOnlyAsItWasSealed(t *testing.T) {
	key := mustCreateKey(t, keyFileWith(t, sampleKeyText))
	sealed := key.Seal([]byte("hunter2"), "shop")
	if plain, err := key.Open(sealed, "shop"); err != nil || string(plain) != "hunter2" {
		t.Fatalf("opened %q, %v", plain, err)
	}
	if bytes.Contains(sealed, []byte("hunter2")) || bytes.Equal(sealed, key.Seal([]byte("hunter2"), "shop")) {
		t.Error("sealing shows the secret or repeats itself")
	}
	if _, err := key.Open(sealed, "shop2"); err == nil {
		t.Error("it opened under another binding")
	}
	other := mustCreateKey(t, keyFileWith(t, newKeyText()))
	if _, err := other.Open(sealed, "shop"); err == nil || !strings.Contains(err.Error(), key.ID) {
		t.Errorf("another key gave %v", err)
	}
	for i := range sealed {
		damaged := bytes.Clone(sealed)
		damaged[i] ^= 1
		for _, value := range [][]byte{damaged, sealed[:i]} {
			if _, err := key.Open(value, "shop"); err == nil {
				t.Errorf("%x opened", value)
			}
		}
	}
}

func TestKeyFileAsEditorsSaveIt(t *testing.T) {
	id := mustCreateKey(t, keyFileWith(t, sampleKeyText)).ID
	utf16 := "\xff\xfe" + strings.Join(strings.Split(sampleKeyText+"\r\n", ""), "\x00") + "\x00"
	for _, content := range []string{sampleKeyText + "\n", "\ufeff" + strings.ToUpper(sampleKeyText) + "\r\n", utf16} {
		if _, err := keyFileWith(t, content).Load(id); err != nil {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestWrongKeyFileIsExplainedAndLeftAlone(t *testing.T) {
	for _, content := range []string{"", sampleKeyText[:63], strings.Repeat(sampleKeyText, 100)} {
		keys := keyFileWith(t, content)
		_, err := keys.Create()
		if err == nil || !strings.Contains(err.Error(), "PROCURA_KEY_FILE") || strings.Contains(err.Error(), sampleKeyText[:16]) {
			t.Errorf("Create over %.70q gave %v", content, err)
		}
		if after, _ := os.ReadFile(keys.File); string(after) != content {
			t.Errorf("the file became %q", after)
		}
	}
	missing := Keys{File: filepath.Join(t.TempDir(), "key")}
	for _, keys := range []Keys{missing, keyFileWith(t, sampleKeyText)} {
		if _, err := keys.Load("0123456789abcdef"); err == nil || !strings.Contains(err.Error(), "point PROCURA_KEY_FILE at") {
			t.Errorf("Load gave %v", err)
		}
	}
	if _, err := os.Stat(missing.File); err == nil {
		t.Error("Load made a key")
	}
}

// TestMain is also the other process in tests that need one. That creates a key,
// or loads the one named, and prints the id or the error.
func TestMain(m *testing.M) {
	id, child := os.LookupEnv("TEST_KEY_ID")
	if !child {
		m.Run()
		return
	}
	keys := Keys{File: os.Getenv("TEST_KEY_FILE")}
	get := keys.Create
	if id != "new" {
		get = func() (*Key, error) { return keys.Load(id) }
	}
	if key, err := get(); err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(key.ID)
	}
}

func firstLineOf(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return line
}

func TestRacingProcessesGetOneKey(t *testing.T) {
	keys := Keys{File: filepath.Join(t.TempDir(), "new", "key")}
	var racers []*testenv.Process
	for range 32 {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), "TEST_KEY_ID=new", "TEST_KEY_FILE="+keys.File)
		racers = append(racers, testenv.Start(t, cmd))
	}
	for _, racer := range racers {
		if _, err := keys.Load(firstLineOf(racer.Wait().Stdout)); err != nil {
			t.Error(err)
		}
	}
	files, _ := os.ReadDir(filepath.Dir(keys.File))
	info, err := os.Stat(keys.File)
	if err != nil || len(files) != 1 || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the folder holds %v: %v, %v", files, info, err)
	}
}

// This is the moment that a race seldom hits: another process's key arrives
// between looking for the file and writing it.
func TestCreatingNeverReplacesAKey(t *testing.T) {
	keys := keyFileWith(t, sampleKeyText)
	err := createKeyFile(keys.File)
	if after, _ := os.ReadFile(keys.File); err != nil || string(after) != sampleKeyText {
		t.Errorf("the key was replaced: %v", err)
	}
}
