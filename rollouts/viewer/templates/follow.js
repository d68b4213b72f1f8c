// While a job is writing the run, put the newer figures and groups in place.
setInterval(async () => {
  try {
    const version = await (await fetch("/version")).text();
    if (document.hidden || version === document.body.dataset.version) return;
    const html = await (await fetch(location.href)).text();
    const newer = new DOMParser().parseFromString(html, "text/html");
    for (const id of ["overview", "groups"]) {
      document.getElementById(id).replaceWith(newer.getElementById(id));
    }
    document.body.dataset.version = newer.body.dataset.version;
  } catch {
    // The viewer has been stopped. The page stays as it is.
  }
}, 2000);
