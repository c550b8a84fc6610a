// A service worker: it keeps a copy of all that the page fetches, and answers with that when the network fails.
self.onmessage = (event) => event.waitUntil(self.clients.claim());

self.onfetch = (event) => {
  const fresh = async () => {
    const [response, cache] = [await fetch(event.request), await caches.open("textclf")];
    if (response.ok) event.waitUntil(cache.put(event.request, response.clone()));
    return response;
  };
  event.respondWith(fresh().catch(async () => (await caches.match(event.request)) ?? Response.error()));
};
