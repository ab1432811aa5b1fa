using System;
using System.Collections.Generic;
using Culvert.Hosting;

namespace Culvert.Networking
{
    /// <summary>The server's side of one direct pipe: it admits the players who see the object, and has the owner kick those who no longer do.</summary>
    internal sealed class DirectTickets
    {
        private readonly PlayerPipe pipe;
        private readonly List<Observer> observers = new();

        // It tells this pipe's tickets from those to other objects' pipes of the same name.
        private readonly string match = Guid.NewGuid().ToString("N");
        private OwnerAddress? address;
        private double addressDue;

        public DirectTickets(PlayerPipe pipe) => this.pipe = pipe;

        public void Take(ulong sender, Signal signal)
        {
            if (signal.Type == Signal.Address && sender == pipe.Owner)
            {
                address = Parse(signal.Body);
            }
            else if (signal.Type == Signal.Ask && sender != pipe.Owner && pipe.IsVisibleTo(sender))
            {
                if (observers.Find(other => other.Player == sender) is not { } observer)
                {
                    observers.Add(observer = new Observer(sender));
                }
                observer.Request = signal.Request;
            }
        }

        public void Update()
        {
            ulong owner = pipe.Owner!.Value;
            double now = pipe.Session.Now;
            for (int i = observers.Count - 1; i >= 0; i--)
            {
                var observer = observers[i];
                if (!pipe.IsVisibleTo(observer.Player))
                {
                    observers.RemoveAt(i);
                    pipe.ToPlayer(owner, new Signal(Signal.Kick, body: PlayerPipe.NameOf(observer.Player)));
                }
                else if (observer.Request is { } request && address != null && now >= observer.Due)
                {
                    (observer.Request, observer.Due) = (null, now + RelayTickets.Interval);
                    var admission = new Admission { Token = GuestList.NewToken(), Player = PlayerPipe.NameOf(observer.Player), Pipe = pipe.Name, Send = false };
                    pipe.ToPlayer(owner, new Signal(Signal.Admit, body: admission.ToJson()));
                    pipe.ToPlayer(observer.Player, new Signal(Signal.Ticket, request, address.TicketFor(match, admission).ToJson()));
                }
            }

            // The owner's announcement is lost if it came before the server knew of the ownership.
            if (address == null && observers.Count > 0 && now >= addressDue)
            {
                addressDue = now + RelayTickets.Interval;
                pipe.ToPlayer(owner, new Signal(Signal.AskAddress));
            }
        }

        // It is not logged, since a client could then fill the server's log.
        private static OwnerAddress? Parse(string text)
        {
            try
            {
                return OwnerAddress.Parse(text);
            }
            catch (CulvertException)
            {
                return null;
            }
        }

        private sealed class Observer
        {
            public Observer(ulong player) => Player = player;

            public ulong Player { get; }

            public int? Request { get; set; }

            public double Due { get; set; }
        }
    }
}
