//go:build unix

package ui

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/schedd-project/schedd/integration/harness"
)

var screenshot = flag.String("screenshot", "", "write a picture of the dashboard to this `file`")

func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("no -screenshot file is given")
	}
	p := visitShop(t)
	p.setScheme("light")
	p.do(chromedp.EmulateViewport(1440, 1000))
	p.click(".outer:nth-child(2) > .heading")
	p.awaitText("#failure", "zone eu-2", "After moves")
	p.save(*screenshot)
}

// visitShop opens a small cluster with a little of every trouble.
func visitShop(t *testing.T) *page {
	p := newPage(t)
	cluster := harness.StartCluster(t, 3)
	ctl := schedctlFor(t, cluster)
	for rack := range 9 {
		add := []string{"node", "add", "--capacity", "cpu=16,memory=64Gi", "--label", fmt.Sprintf("zone=eu-%d,rack=r%d", rack/3+1, rack+1)}
		for i := range []int{6, 4, 4}[rack%3] {
			add = append(add, fmt.Sprintf("node-%d%d", rack+1, i+1))
		}
		ctl.run(add...)
	}
	ctl.run("node", "label", "-l", "rack in (r1,r4,r7)", "disk=ssd")
	ctl.run("apply", "-f", "testdata/shop.yaml")
	reportAllReady(t, cluster)
	ctl.apply("{kind: Group, name: api, replicas: 36, spec: {annotations: {image: 'api:2'}, requests: {cpu: 2, memory: 4Gi}}}")
	ctl.run("node", "drain", "node-32")
	ctl.run("node", "label", "node-11", "disk=hdd")
	ctl.run("node", "add", "node-94", "--capacity", "cpu=16,memory=64Gi", "--label", "zone=eu-3,rack=r9", "--ttl", "500ms")
	p.do(chromedp.Navigate(ctl.ui().url))
	p.awaitText("#totals", "42 nodes", "1 node lost", "violation", "1 rollout", "1 draining")
	p.awaitText("#queue", "trainer")
	p.awaitText("#members", "3 of 3 healthy")
	return p
}

func (p *page) save(path string) {
	p.tb.Helper()
	picture, err := png.Decode(bytes.NewReader(run(p, chromedp.CaptureScreenshot())))
	var small bytes.Buffer
	if err == nil {
		err = (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&small, paletted(picture))
	}
	if err == nil {
		err = os.WriteFile(path, small.Bytes(), 0o644)
	}
	if err != nil {
		p.tb.Fatal(err)
	}
}

// paletted keeps the 256 commonest colours that can be told apart, for a smaller file.
func paletted(picture image.Image) image.Image {
	bounds, pixels := picture.Bounds(), map[uint32]int{}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			r, g, b, _ := picture.At(x, y).RGBA()
			pixels[r>>8<<16|g>>8<<8|b>>8]++
		}
	}
	var palette color.Palette
	taken := map[uint32]bool{}
	for _, rgb := range slices.SortedFunc(maps.Keys(pixels), func(a, b uint32) int { return cmp.Or(pixels[b]-pixels[a], cmp.Compare(a, b)) }) {
		if shade := rgb & 0xf8f8f8; !taken[shade] && len(palette) < 256 {
			taken[shade] = true
			palette = append(palette, color.RGBA{uint8(rgb >> 16), uint8(rgb >> 8), uint8(rgb), 0xff})
		}
	}
	result := image.NewPaletted(bounds, palette)
	draw.Draw(result, bounds, picture, bounds.Min, draw.Src)
	return result
}
