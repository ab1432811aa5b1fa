using System;
using PurrNet.Packing;
using UnityEngine;

// The members that the adapter uses, with the signatures of PurrNet's source.
namespace PurrNet
{
    public delegate void PlayerBroadcastDelegate<in T>(PlayerID player, T data, bool asServer);

    public enum SceneID { }

    public readonly struct PlayerID
    {
        public PlayerID(PackedULong id, bool isBot) => this.id = id;

        public PackedULong id { get; }
    }

    public sealed class NetworkManager : MonoBehaviour
    {
        public bool TryGetModule<T>(bool asServer, out T module) => throw new NotSupportedException();
    }

    public class NetworkIdentity : MonoBehaviour
    {
        public NetworkManager networkManager { get; } = new();

        public PlayerID? owner { get; }

        public PlayerID? localPlayer { get; }

        public SceneID sceneId { get; }

        public ulong objectId { get; }

        public bool hasConnectedOwner { get; }

        public bool isServer { get; }

        public bool isClient { get; }

        public bool IsObserver(PlayerID player) => false;

        protected virtual void OnSpawned(bool asServer) { }

        protected virtual void OnDespawned(bool asServer) { }
    }

    [AttributeUsage(AttributeTargets.Method)]
    public sealed class TargetRpcAttribute : Attribute { }
}

namespace PurrNet.Modules
{
    public class PlayersManager
    {
        public void SendToServer<T>(T data) { }

        public void Subscribe<T>(PlayerBroadcastDelegate<T> callback) where T : new() { }

        public void Unsubscribe<T>(PlayerBroadcastDelegate<T> callback) where T : new() { }
    }
}

namespace PurrNet.Packing
{
    public interface IPackedAuto { }

    public struct PackedULong
    {
        public ulong value;

        public PackedULong(ulong value) => this.value = value;
    }
}
