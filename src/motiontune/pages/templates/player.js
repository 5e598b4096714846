"use strict";

// On a page with many videos, rows that are out of sight are paused.
const crowded = document.querySelectorAll("video").length > 48;

// The videos of a row start together, wait for the longest, and start again.
class Player {
  constructor(row) {
    this.videos = [...row.querySelectorAll("video")];
    this.slider = row.querySelector("input[type=range]");
    this.pauseButton = row.querySelector("[data-pause]");
    this.slowButton = row.querySelector("[data-slow]");
    this.visible = false;
    this.paused = matchMedia("(prefers-reduced-motion: reduce)").matches;

    this.pauseButton.onclick = () => this.pause(!this.paused);
    this.slowButton.onclick = () => this.toggleSlow();
    this.slider.oninput = () => {
      this.pause(true);
      this.seek(this.slider.value * this.longest.duration);
    };
    for (const video of this.videos) {
      video.onclick = this.pauseButton.onclick;
      video.onended = video.onloadedmetadata = () => this.update();
    }
    const notice = (entries) => {
      this.visible = entries.at(-1).isIntersecting;
      this.update();
    };
    new IntersectionObserver(notice, { rootMargin: "50%" }).observe(row);
  }

  get longest() {
    return this.videos.reduce((a, b) => (b.duration > a.duration ? b : a));
  }

  get playing() {
    return (this.visible || !crowded) && !this.paused;
  }

  pause(paused) {
    this.paused = paused;
    this.update();
  }

  seek(seconds) {
    for (const video of this.videos) video.currentTime = Math.min(seconds, video.duration) || 0;
  }

  toggleSlow() {
    const slow = this.slowButton.getAttribute("aria-pressed") === "false";
    this.slowButton.setAttribute("aria-pressed", slow);
    for (const video of this.videos) video.playbackRate = slow ? 0.25 : 1;
  }

  update() {
    this.pauseButton.textContent = this.paused ? "Play" : "Pause";
    if (!this.playing) return this.videos.forEach((video) => video.pause());
    if (!this.videos.every((video) => video.readyState || video.error)) return;
    if (this.videos.every((video) => video.ended || video.error)) this.seek(0);
    for (const video of this.videos.filter((video) => !video.ended)) {
      video.play().catch((error) => {
        if (error.name === "NotAllowedError") this.pause(true); // A phone may refuse autoplay.
      });
    }
    cancelAnimationFrame(this.frame);
    this.follow();
  }

  follow() {
    if (!this.playing) return;
    // On a busy machine one video can start late. Those that ran ahead go back to it.
    const running = this.videos.filter((video) => !video.ended && !video.error);
    const slowest = Math.min(...running.map((video) => video.currentTime));
    for (const video of running) {
      if (video.currentTime - slowest > 0.12 && !video.seeking) video.currentTime = slowest;
    }
    this.slider.value = this.longest.currentTime / this.longest.duration;
    this.frame = requestAnimationFrame(() => this.follow());
  }
}

for (const row of document.querySelectorAll("[data-player]:has(video)")) {
  row.player = new Player(row);
}
