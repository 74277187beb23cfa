// The raw frame of the chosen point. Another point's frame is never left to pass for it.
const LONGEST_REST_MS = 2000;
const frame = { row: null, caption: "", isLoading: false, due: 0 };

// Frames are large, so while the page follows a quick campaign it rests between two.
function showFrame() {
  const row = viewer.rows.length === 1 ? viewer.rows[0] : null;
  const isBehind = row !== frame.row;
  $("frame-link").hidden = !row || !frame.caption;
  $("frame-link").classList.toggle("behind", isBehind);
  $("frame-link").dataset.caption = isBehind ? `loading raw frame ${row}` : frame.caption;
  const mayLoad = !frame.isLoading && !document.hidden && !(viewer.following && Date.now() < frame.due);
  if (row && isBehind && mayLoad) loadFrame(row);
}

async function loadFrame(row) {
  const began = Date.now();
  let png, caption;
  frame.isLoading = true;
  try {
    png = await api(`frame?row=${row}`);
    caption = png ? `raw frame ${row}` : "";
  } catch (error) {
    // Nothing is missed where the detector gives no images.
    caption = error instanceof Refusal ? error.message : frame.caption && "raw frames need the agent";
  }
  URL.revokeObjectURL($("frame").src);
  $("frame").hidden = !png;
  if (png) $("frame").src = $("frame-link").href = URL.createObjectURL(png);
  else $("frame-link").removeAttribute("href");
  const due = Date.now() + Math.min(4 * (Date.now() - began), LONGEST_REST_MS);
  Object.assign(frame, { row, caption, isLoading: false, due });
  showFrame();
}
